"""What came of one request to the worker."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from tt_sceneseg.results.store.rows import Declared, Measured
from tt_sceneseg.results.store.schema import RESERVED
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Measurement, Request, Step

MAX_EXTRAS = 100
MAX_EXTRA_CHARACTERS = 100_000


@dataclass(frozen=True)
class Outcome:
    """A request's measurement, and its fault if it had one. A fault does not undo what was found before it."""

    request: Request
    started_at: datetime
    duration_s: float = 0
    measurement: Measurement = field(default_factory=Measurement)
    fault: Fault | None = None
    recovery: str | None = None  # what was done for the device afterwards
    is_restored: bool = False  # it is already among the stored attempts, as one from before a run was resumed is

    def __repr__(self) -> str:
        """Short, because Prefect logs it, and a measurement holds whole arrays and pictures."""
        return f"<{self.request.job}, {self.request.step.value}: {self.word}>"

    @property
    def passed(self) -> bool:
        return not self.fault and not self.measurement.problems

    @property
    def variant(self) -> str | None:
        """The variant that it is about. Timing takes them all, so it is about one only if that one went wrong."""
        if self.request.step is not Step.TIMING:
            return self.request.variants[0]
        if self.fault:
            return self.fault.activity.variant
        return next((finding.variant for finding in self.measurement.findings if finding.problem), None)

    @property
    def word(self) -> str:
        """Its value in the column `outcome`."""
        if self.fault:
            return self.fault.kind.value
        return "passed" if self.passed else "wrong_result"

    @property
    def reason(self) -> str | None:
        """The first failed check and the fault, whichever it has."""
        failed = [finding for finding in self.measurement.findings if finding.problem is not None]
        reasons = [f"{finding.check}: {finding.problem}" for finding in failed[:1]]
        if self.fault:
            reasons.append(self.fault.reason)
        return "; then ".join(reasons) or None

    def found_while_timing(self, variant: str) -> Measurement:
        """What a timing step, which takes several variants, found of this one's output."""
        findings = tuple(finding for finding in self.measurement.findings if finding.variant == variant)
        return Measurement(findings, mismatch=self.measurement.timed_mismatches.get(variant))

    def fault_of(self, variant: str) -> Fault | None:
        """The fault, if it counts against this variant. One that came while another was timed is only the other's."""
        is_anothers = self.variant != variant and self.variant in self.request.variants
        return None if is_anothers else self.fault


def with_checked_columns(outcome: Outcome) -> Outcome:
    """Drop the columns that cannot be stored, and make that a fault of the probe's."""
    try:
        Measured.model_validate(outcome.measurement.columns)
    except ValueError as error:
        outcome = _refused(outcome, error, replace(outcome.measurement, columns={}))
    try:
        declared(outcome.measurement.own_columns)
    except ValueError as error:
        outcome = _refused(outcome, error, replace(outcome.measurement, own_columns={}))
    return outcome


def _refused(outcome: Outcome, error: ValueError, what_is_left: Measurement) -> Outcome:
    activity = Activity("columns()", Blame.PROBE, outcome.request.variants[0])
    fault = outcome.fault or Fault(FaultKind.ERROR, _worded(error), activity)
    return replace(outcome, measurement=what_is_left, fault=fault)


def _worded(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    column, *within = first["loc"]
    if column == "extras":
        return f"column {within[0]} must be a number, a text, a boolean or a list of numbers"
    return f"column {column}: {first['msg']}"


def declared(columns: Mapping[str, Any]) -> Declared:
    """A probe's own columns as part of a row. Raises ValueError if they cannot be stored."""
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
