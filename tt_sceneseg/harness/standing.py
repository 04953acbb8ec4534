"""Pure functions from a case's outcomes to what may still run, and to its rows."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tt_sceneseg.contract.promise import method_of
from tt_sceneseg.harness.outcome import Outcome, declared
from tt_sceneseg.results.analysis.changes import BASELINES
from tt_sceneseg.results.analysis.levels import spread
from tt_sceneseg.results.store.rows import Attempt, Row, Status
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.messages import Blame, Fault, FaultKind, Finding, Job, Measurement, Request, Step

UNFINISHED = "the run ended before this case was finished"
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


@dataclass(frozen=True)
class Standing:
    """Where one variant stands."""

    measurement: Measurement  # of its latest checks
    fault: Fault | None  # that it has not got past
    given_up: bool  # the fault is not worth another try, or has had its last
    steps_left: tuple[Step, ...]
    attempts: int
    excused: Fault | None  # stock ops are known to trip the watcher, and we cannot mend them

    @property
    def settled(self) -> bool:
        return bool(self.measurement.problems) or self.given_up or not self.steps_left


def standing(job: Job, variant: str, outcomes: Sequence[Outcome]) -> Standing:
    measurement, steps_left, retries = Measurement(), job.steps, 0
    faults: list[Fault] = []  # in a row, at the step that it is on
    excused = None
    mine = [outcome for outcome in outcomes if variant in outcome.request.variants]
    for outcome in mine:
        if outcome.request.step is not Step.TIMING:
            measurement = outcome.measurement
        fault = outcome.fault_of(variant)
        is_stock = variant in BASELINES and not job.promises[variant].has_kernels
        if fault and fault.by_watcher and outcome.request.step is Step.WATCHER and is_stock:
            excused, faults, steps_left = fault, [], tuple(step for step in steps_left if step is not Step.WATCHER)
        elif fault:
            retries += bool(faults)
            faults.append(fault)
        elif not outcome.fault:
            retries += bool(faults)
            faults, steps_left = [], tuple(step for step in steps_left if step is not outcome.request.step)
    given_up = bool(faults) and (len(faults) > job.retries or not faults[-1].worth_retrying)
    return Standing(measurement, faults[-1] if faults else None, given_up, steps_left, bool(mine) + retries, excused)


def next_request(job: Job, step: Step, outcomes: Sequence[Outcome]) -> Request | None:
    standings = {variant: standing(job, variant, outcomes) for variant in job.promises}
    waiting = [variant for variant, its in standings.items() if not its.settled and step in its.steps_left]
    if not waiting:
        return None
    variants = tuple(waiting if step is Step.TIMING else waiting[:1])
    tries = [each for each in outcomes if each.request.step is step and variants[0] in each.request.variants]
    return Request(job, step, variants, len(tries) + 1)


def against_stock(outcome: Outcome, earlier: Sequence[Outcome]) -> Outcome:
    """Add the check `stock_ratio`. A stock that is itself wrong sets no limit; the variant's own still holds."""
    job, variant = outcome.request.job, outcome.request.variants[0]
    if variant == "stock" or outcome.request.step is Step.TIMING:
        return outcome
    ours, stock, promise = outcome.measurement, standing(job, "stock", earlier).measurement, job.promises[variant]
    if ours.output is not None and stock.output is not None:
        ours += Measurement(columns={"values_differing": int(deviation.differing(ours.output, stock.output).sum())})
    absolute = promise.max_abs_err is not None or stock.columns.get("max_rel_err") is None
    error, theirs = (each.columns.get("max_abs_err" if absolute else "max_rel_err") for each in (ours, stock))
    stock_is_right = Finding("accuracy", None) in stock.findings
    if promise.times_stock is not None and stock_is_right and error is not None and theirs is not None:
        within = error <= max(promise.times_stock * theirs, promise.floor)
        problem = f"error {error:.3g} is over {promise.times_stock:g} times stock's {theirs:.3g}"
        ours += Measurement((Finding("stock_ratio", None if within else problem),))
    return replace(outcome, measurement=ours)


def rows(job: Job, outcomes: Sequence[Outcome], stopped: str | None = None) -> list[Row]:
    """`stopped` is why nothing more will be tried. Until then, a variant that is not settled is `not_run`."""
    times = {variant: samples for outcome in outcomes for variant, samples in outcome.measurement.times.items()}
    on_host = {variant: time for outcome in outcomes for variant, time in outcome.measurement.host_times.items()}
    launch = next((time for outcome in outcomes if (time := outcome.measurement.columns.get("launch_time"))), None)
    found = []
    for variant in job.promises:
        its = standing(job, variant, outcomes)
        measurement = its.measurement + _speed(job, variant, times)
        columns = dict(declared(measurement.own_columns)) | dict(measurement.columns)  # counted goes before declared
        if variant in on_host:
            columns["host_time"] = on_host[variant]
        if its.excused:
            columns["note"] = f"it tripped the watcher, and was run again without it: {its.excused.reason}"
        if launch and variant in times:
            least = launch * (columns.get("programs") or 1)
            columns |= {"launch_time": launch, "at_launch_cost": columns["time"] < NEAR_A_LAUNCH * least}
        found.append(
            Row(
                probe=job.probe.name,
                case=job.case,
                variant=variant,
                attempts=its.attempts,
                **job.labels,
                **columns,
                **_verdict(replace(its, measurement=measurement), stopped),
                checks=_checks(measurement.findings),
            )
        )
    return [_rounded_off(row, found) for row in found]


def _rounded_off(row: Row, case: Sequence[Row]) -> Row:
    update: dict[str, Any] = {}
    if row.status == Status.HUNG and row.reproduce:
        update["reproduce"] = f"{row.reproduce} --watcher"
    if timed := [each for each in _settings_beside(row, case) if each.status == Status.PASSED and each.time]:
        update["best_setting"] = row is min(timed, key=_rank)
    return row.model_copy(update=update) if update else row


def _rank(row: Row) -> tuple[int, float]:
    """Times at the cost of a launch are all alike, so the estimate tells those apart."""
    return (0, row.estimated_ns) if row.at_launch_cost and row.estimated_ns else (1, row.time or 0)


def _settings_beside(row: Row, case: Sequence[Row]) -> list[Row]:
    """All the settings of the sweep that this row is one of."""
    method = method_of(row.variant)
    return [each for each in case if method_of(each.variant) == method != each.variant]


def _speed(job: Job, variant: str, times: dict[str, list[float]]) -> Measurement:
    if variant not in times:
        return Measurement()
    time = statistics.median(times[variant])
    columns = {"time": time, "time_samples": times[variant], "time_spread": float(spread(np.array(times[variant])))}
    if "stock" not in times:
        return Measurement(columns=columns)
    stock = statistics.median(times["stock"])
    problem = None if 0 < time < stock else f"it takes {time:,.0f}, and stock {stock:,.0f}"
    findings = (Finding("faster", problem),) if job.promises[variant].faster else ()
    return Measurement(findings, columns | {"speedup": stock / time if time > 0 else None})


def _verdict(its: Standing, stopped: str | None) -> dict[str, Any]:
    evidence = str(its.fault.evidence) if its.fault and its.fault.evidence else None
    if problems := its.measurement.problems:
        first, *others = problems
        reason = problems[first] + (f" (also failed: {', '.join(others)})" if others else "")
        reason += f"; then {its.fault}" if its.fault else ""
        blame = Blame.KERNEL.value
        return {"status": Status.FAILED, "failed_check": first, "blame": blame, "reason": reason, "evidence": evidence}
    if its.fault and (its.given_up or stopped):
        blame = its.fault.stage.blame.value
        status = Status.ERROR if its.fault.stage.blame is Blame.PROBE else STATUS[its.fault.kind]
        return {"status": status, "blame": blame, "reason": str(its.fault), "evidence": evidence}
    if its.steps_left:
        return {"status": Status.NOT_RUN, "reason": stopped or UNFINISHED}
    return {"status": Status.PASSED}


def _checks(findings: Iterable[Finding]) -> dict[str, bool]:
    checks: dict[str, bool] = {}
    for finding in findings:
        name = "probe" if finding.own else finding.check
        checks[name] = checks.get(name, True) and finding.problem is None
    return checks


def holds_back(smallest: Sequence[Row]) -> str | None:
    """Why a probe's larger cases may not run, given the rows of a smallest one."""
    for row in smallest:
        # Being slow is no reason, and neither is one setting of a sweep that is too coarse.
        another_passed = any(each.status == Status.PASSED for each in _settings_beside(row, smallest))
        harmless = row.failed_check == "faster" or (row.failed_check in ("accuracy", "stock_ratio") and another_passed)
        if row.status in (Status.FAILED, Status.HUNG, Status.CRASHED) and not harmless:
            return f"the probe's smallest cases did not pass ({row.case} {row.variant}: {row.status})"
    return None


def attempt_row(outcome: Outcome) -> Attempt:
    request, fault = outcome.request, outcome.fault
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
        blame=fault.stage.blame.value if fault else None if outcome.passed else Blame.KERNEL.value,
        stage=str(fault.stage) if fault else None,
        reason=outcome.reason,
        evidence=str(fault.evidence) if fault and fault.evidence else None,
        recovery=outcome.recovery,
    )
