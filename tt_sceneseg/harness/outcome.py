"""What came of one request to the worker."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from tt_sceneseg.results.store.rows import Declared, Measured
from tt_sceneseg.results.store.schema import RESERVED
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Measurement, Request, Step

MAX_EXTRAS, MAX_EXTRA_CHARACTERS = 100, 100_000


@dataclass(frozen=True)
class Outcome:
    """A fault does not undo the measurement: it holds whatever was found before."""

    request: Request
    started_at: datetime
    duration_s: float = 0
    measurement: Measurement = field(default_factory=Measurement)
    fault: Fault | None = None
    recovery: str | None = None  # what was done for the device afterwards

    @property
    def passed(self) -> bool:
        return not self.fault and not self.measurement.problems

    @property
    def variant(self) -> str | None:
        """Timing takes all variants, so it is about one only if it failed in that one's turn."""
        if self.request.step is Step.TIMING:
            return self.fault.stage.variant if self.fault else None
        return self.request.variants[0]

    @property
    def word(self) -> str:
        return self.fault.kind.value if self.fault else "passed" if self.passed else "wrong_result"

    @property
    def reason(self) -> str | None:
        found = [f"{check}: {problem}" for check, problem in self.measurement.problems.items()][:1]
        return "; then ".join([*found, *([self.fault.reason] if self.fault else [])]) or None

    def fault_of(self, variant: str) -> Fault | None:
        """Variants are timed together, and a fault in one's turn is not the others'."""
        blamed = self.variant if self.variant in self.request.variants else None
        return self.fault if blamed in (None, variant) else None


def with_checked_columns(outcome: Outcome) -> Outcome:
    """Columns that cannot be stored are dropped, and are the probe's fault."""
    measurement, fault = outcome.measurement, outcome.fault
    for part, check in (("columns", Measured.model_validate), ("own_columns", declared)):
        try:
            check(getattr(measurement, part))
        except ValueError as error:
            stage = Activity("columns()", Blame.PROBE, outcome.request.variants[0])
            fault = fault or Fault(FaultKind.ERROR, _worded(error), stage)
            measurement = replace(measurement, **{part: {}})  # type: ignore[arg-type]
    return replace(outcome, measurement=measurement, fault=fault)


def _worded(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    if first["loc"][0] == "extras":
        return f"column {first['loc'][1]} must be a number, a text, a boolean or a list of numbers"
    return f"column {first['loc'][0]}: {first['msg']}"


def declared(columns: Mapping[str, Any]) -> Declared:
    known = {name: value for name, value in columns.items() if name in Declared.model_fields and name in RESERVED}
    extras = {name: value for name, value in columns.items() if name not in known and value is not None}
    for name in extras:
        if name.lower() in RESERVED or not name.isprintable() or not name.strip() or name.startswith((".", "__")):
            raise ValueError(f"a probe's column cannot be named {name!r}")
    if len(extras) > MAX_EXTRAS or len(str(extras)) > MAX_EXTRA_CHARACTERS:
        raise ValueError(
            f"a row takes {MAX_EXTRAS} columns of a probe's own, of {MAX_EXTRA_CHARACTERS:,} characters in all"
        )
    return Declared(**known, extras=extras)
