"""The outcomes that a case had before its run was stopped, made again from the stored rows.

With them a resumed run does not check a variant twice, and a crash before the stop still makes a row flaky.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.results.store import schema, tables
from tt_sceneseg.results.store.rows import Declared, Measured, Row
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Finding, Job, Measurement, Request, Step

StoredAttempt = Mapping[str, Any]
OF_THE_KERNEL = {FaultKind.HANG.value, FaultKind.CRASH.value, FaultKind.ERROR.value}  # and not of a card that was busy


@dataclass(frozen=True)
class Stored:
    """What a run had saved when it was stopped, by the name of each job. It is empty for a new run."""

    attempts: Mapping[str, list[StoredAttempt]] = field(default_factory=dict)
    rows: Mapping[str, dict[str, Row]] = field(default_factory=dict)  # by variant: those with checks, all passed

    @staticmethod
    def of(root: Path, run_id: str, device: int) -> "Stored":
        """Read it. Checks that were made on another device are not taken over, since a row names one board."""
        attempts: dict[str, list[StoredAttempt]] = {}
        for attempt in tables.rows_of(root, "attempts", run_id):
            attempts.setdefault(f"{attempt['probe']} {attempt['case']}", []).append(attempt)
        rows: dict[str, dict[str, Row]] = {}
        for stored in tables.rows_of(root, "cases", run_id):
            row = schema.nested(stored)
            if row.checks and all(row.checks.values()) and stored["device"] == device:
                rows.setdefault(f"{row.probe} {row.case}", {})[row.variant] = row
        return Stored(attempts, rows)

    def checked_rows(self, job: Job) -> dict[str, Row]:
        return self.rows.get(str(job), {})

    def outcomes_of(self, job: Job) -> list[Outcome]:
        """The job's earlier faults, and the steps of the variants that had passed all their checks."""
        return _restored(job, self.attempts.get(str(job), []), self.checked_rows(job))


def _restored(job: Job, attempts: Sequence[StoredAttempt], rows: Mapping[str, Row]) -> list[Outcome]:
    executed = {
        attempt["variant"]
        for attempt in attempts
        if attempt["step"] == Step.EXECUTE.value and attempt["outcome"] == "passed"
    }
    checked = {variant for variant in job.promises if variant in executed and variant in rows}
    if checked != set(job.promises):
        checked.discard("stock")  # the others' bits are held against its output, which is not stored

    outcomes = []
    for attempt in attempts:
        variant = attempt["variant"]
        if variant is not None and variant not in job.promises:
            continue
        if attempt["outcome"] in OF_THE_KERNEL:
            outcomes.append(_outcome(job, attempt, Measurement(), _fault(attempt)))
        elif attempt["outcome"] == "passed" and variant in checked:
            outcomes.append(_outcome(job, attempt, _measurement(rows[variant]), None))
    return outcomes


def _outcome(job: Job, attempt: StoredAttempt, measurement: Measurement, fault: Fault | None) -> Outcome:
    step = Step(attempt["step"])
    variants = (attempt["variant"],) if attempt["variant"] else tuple(job.promises)
    request = Request(job, step, variants, attempt["attempt"])
    return Outcome(request, attempt["attempt_started_at"], attempt["duration_s"], measurement, fault, is_restored=True)


def _fault(attempt: StoredAttempt) -> Fault:
    variant = attempt["variant"]
    activity = Activity(attempt["stage"].removeprefix(f"{variant}: "), Blame(attempt["blame"]), variant)
    evidence = Path(attempt["evidence"]) if attempt["evidence"] else None
    return Fault(FaultKind(attempt["outcome"]), attempt["reason"], activity, evidence)


def _measurement(row: Row) -> Measurement:
    """What the checks of a row that passed them had found."""
    findings = tuple(Finding(check, None) for check in row.checks)
    columns = row.model_dump(include=set(Measured.model_fields), exclude_none=True)
    own_columns = row.model_dump(include=set(Declared.model_fields) - {"extras"}, exclude_none=True)
    return Measurement(findings, columns, own_columns | row.extras)
