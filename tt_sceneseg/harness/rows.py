"""From a case's outcomes to its rows. These are pure functions."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tt_sceneseg.contract.promise import method_of
from tt_sceneseg.harness.outcome import Outcome, declared
from tt_sceneseg.harness.standing import Standing, standing_of
from tt_sceneseg.results.analysis.noise import spread
from tt_sceneseg.results.store.rows import Attempt, Row, Status
from tt_sceneseg.worker.messages import Blame, FaultKind, Finding, Job, Measurement, Step

UNFINISHED = "the run ended before this case was finished"
UNTIMED = "it passed its checks, and the run ended before it was timed"
NEAR_A_LAUNCH = 1.3  # a simulated time below this many empty programs says nothing of the kernel
STATUS = {
    FaultKind.HANG: Status.HUNG,
    FaultKind.CRASH: Status.CRASHED,
    FaultKind.ERROR: Status.CRASHED,
    FaultKind.COMPILE_ERROR: Status.ERROR,
    FaultKind.UNSUPPORTED: Status.UNSUPPORTED,
    FaultKind.OPEN_FAILED: Status.NOT_RUN,
    FaultKind.BUSY: Status.NOT_RUN,
}


def rows_of(job: Job, outcomes: Sequence[Outcome], stopped: str | None = None) -> list[Row]:
    """A row for each variant of the job.

    `stopped` is why nothing more will be tried. Without it, a variant that is not settled is `not_run` for now.
    """
    timing = _timing_of(outcomes)
    return [_row(job, variant, standing_of(job, variant, outcomes), timing, stopped) for variant in job.promises]


def settings_beside(row: Row, rows: Sequence[Row]) -> list[Row]:
    """The rows of all the settings of the sweep that this row is one of. There are none if it is no setting."""
    method = method_of(row.variant)
    return [other for other in rows if other.variant != method and method_of(other.variant) == method]


def attempt_row(outcome: Outcome) -> Attempt:
    """The outcome as a row of the table `attempts`."""
    request = outcome.request
    fault = outcome.fault
    blame = None
    if not outcome.passed:
        blame = fault.blame if fault else Blame.KERNEL
    return Attempt(
        probe=request.job.probe.name,
        case=request.job.case,
        variant=outcome.variant,
        step=request.step.value,
        attempt=request.attempt,
        watcher=request.step is Step.WATCHER,
        attempt_started_at=outcome.started_at,
        duration_s=outcome.duration_s,
        outcome=outcome.word,
        blame=blame.value if blame else None,
        stage=str(fault.activity) if fault else None,
        reason=outcome.reason,
        evidence=str(fault.evidence) if fault and fault.evidence else None,
        recovery=outcome.recovery,
    )


def _timing_of(outcomes: Sequence[Outcome]) -> Measurement:
    """What all the tries at timing gave. A variant whose output was wrong in any of them has no time."""
    timings = (outcome.measurement for outcome in outcomes if outcome.request.step is Step.TIMING)
    timing = sum(timings, Measurement())
    wrong = {finding.variant for finding in timing.findings if finding.problem}
    return replace(timing, times={variant: times for variant, times in timing.times.items() if variant not in wrong})


def _row(job: Job, variant: str, standing: Standing, timing: Measurement, stopped: str | None) -> Row:
    measurement = standing.measurement
    columns = dict(declared(measurement.own_columns)) | dict(measurement.columns)  # counted goes before declared
    notes = [columns.get("note")]
    if standing.excused:
        notes.append(f"it tripped the watcher, and was run again without it: {standing.excused.reason}")

    if variant in timing.times:
        columns |= _time_columns(variant, timing, programs=columns.get("programs") or 1)
        findings = (_faster(variant, rival, timing.times) for rival in sorted(job.promises[variant].rivals))
        measurement += Measurement(tuple(filter(None, findings)))

    verdict = _verdict(replace(standing, measurement=measurement), stopped)
    if verdict["status"] is Status.PASSED:
        notes += _unchecked_promises(job, variant, measurement, timing.times)
    columns["note"] = "; ".join(filter(None, notes)) or None

    labels = dict(job.labels)
    if verdict["status"] is Status.HUNG and "reproduce" in labels and not job.listing_faults:
        labels["reproduce"] += " --watcher"
    return Row(
        probe=job.probe.name,
        case=job.case,
        variant=variant,
        attempts=standing.attempts,
        checks=_checks(measurement.findings),
        **labels,
        **columns,
        **verdict,
    )


def _time_columns(variant: str, timing: Measurement, programs: int) -> dict[str, Any]:
    samples = timing.times[variant]
    time = statistics.median(samples)
    columns = {
        "time": time,
        "time_samples": samples,
        "time_spread": float(spread(np.array(samples))),
        "host_time": timing.host_times.get(variant),
    }
    if "stock" in timing.times and time > 0:
        columns["speedup"] = statistics.median(timing.times["stock"]) / time
    if launch_time := timing.columns.get("launch_time"):
        columns["launch_time"] = launch_time
        columns["at_launch_cost"] = time < NEAR_A_LAUNCH * launch_time * programs
    return columns


def _faster(variant: str, rival: str, times: Mapping[str, list[float]]) -> Finding | None:
    """The check `faster`. A rival that is swept is beaten only if its fastest setting is. None if it has no time."""
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    rivals_times = [median for name, median in medians.items() if method_of(name) == rival]
    if not rivals_times:
        return None
    if 0 < medians[variant] < min(rivals_times):
        return Finding("faster", None)
    return Finding("faster", f"it takes {medians[variant]:,.0f}, and {rival} {min(rivals_times):,.0f}")


def _unchecked_promises(job: Job, variant: str, measurement: Measurement, timed: Collection[str]) -> Iterator[str]:
    """A note for each promise that the variant could not be held to."""
    promise = job.promises[variant]
    if promise.non_finite and promise.expensive:
        yield "non_finite was not checked: an expensive variant gets no edge inputs"
    has_stock_ratio = any(finding.check == "stock_ratio" for finding in measurement.findings)
    if promise.times_stock is not None and variant != "stock" and not has_stock_ratio:
        yield "stock_ratio was not checked: stock gave no right output"
    if promise.rivals and variant not in timed:
        yield "faster was not checked: it has no time"
        return
    for rival in sorted(promise.rivals - set(map(method_of, timed))):
        yield f"faster was not checked: {rival} has no time"


def _verdict(standing: Standing, stopped: str | None) -> dict[str, Any]:
    """The row's status and why. A failed check goes before a fault, and a fault before an unfinished step."""
    fault = standing.fault
    evidence = str(fault.evidence) if fault and fault.evidence else None
    if problems := standing.measurement.problems:
        first, *others = problems
        reason = problems[first]
        if others:
            reason += f" (also failed: {', '.join(others)})"
        if fault:
            reason += f"; then {fault}"
        blame = Blame.KERNEL.value
        return {"status": Status.FAILED, "failed_check": first, "blame": blame, "reason": reason, "evidence": evidence}
    if fault and (standing.given_up or stopped):
        status = Status.ERROR if fault.blame is Blame.PROBE else STATUS[fault.kind]
        return {"status": status, "blame": fault.blame.value, "reason": str(fault), "evidence": evidence}
    if standing.steps_left == (Step.TIMING,) and standing.measurement.findings:
        return {"status": Status.NOT_RUN, "reason": stopped or UNTIMED}
    if standing.steps_left:
        return {"status": Status.NOT_RUN, "reason": stopped or UNFINISHED}
    return {"status": Status.PASSED}


def _checks(findings: Iterable[Finding]) -> dict[str, bool]:
    """Whether each check passed. The probe's own checks count as one."""
    checks: dict[str, bool] = {}
    for finding in findings:
        name = "probe" if finding.own else finding.check
        checks[name] = checks.get(name, True) and finding.problem is None
    return checks
