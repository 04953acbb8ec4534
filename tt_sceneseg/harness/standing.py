"""Where each variant of a case stands after its outcomes so far, and what to ask the worker next.

These are pure functions.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tt_sceneseg.contract.promise import BASELINES
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.messages import Fault, Finding, Job, Measurement, Request, Step


@dataclass(frozen=True)
class Standing:
    """Where one variant stands."""

    measurement: Measurement  # of its latest checks
    fault: Fault | None  # that it has not got past
    given_up: bool  # the fault is not worth another try, or has had its last
    steps_left: tuple[Step, ...]
    attempts: int  # 1 and its retries, or 0 if it has not started
    excused: Fault | None  # stock ops are known to trip the watcher, and we cannot mend them

    @property
    def settled(self) -> bool:
        """Whether nothing more will be tried."""
        return bool(self.measurement.problems) or self.given_up or not self.steps_left


def standing_of(job: Job, variant: str, outcomes: Sequence[Outcome]) -> Standing:
    """Go through the variant's outcomes from the first, and say where they leave it."""
    own_outcomes = [outcome for outcome in outcomes if variant in outcome.request.variants]
    measurement = Measurement()
    passed_steps = set()
    faults: list[Fault] = []  # in a row, at the step that it is on
    last_step = None
    retries = 0
    excused = None
    for outcome in own_outcomes:
        step = outcome.request.step
        fault = outcome.fault_of(variant)
        if step is Step.TIMING:
            measurement += outcome.found_while_timing(variant)
        else:
            measurement = outcome.measurement
        is_spoiled_by_another = outcome.fault is not None and fault is None
        if is_spoiled_by_another:
            continue

        is_excused = fault is not None and _is_excusable(job, variant, step, fault)
        if is_excused:
            excused = fault
        if faults and not is_excused:
            retries += 1

        if fault is None or is_excused:
            passed_steps.add(step)
            faults = []
        elif step is last_step:
            faults.append(fault)
        else:  # a resumed run no longer has the pass that lay between two steps' faults
            faults = [fault]
        last_step = step

    last_fault = faults[-1] if faults else job.presumed_faults.get(variant)
    given_up = last_fault is not None and (len(faults) > job.retries or not last_fault.worth_retrying)
    steps_left = tuple(step for step in job.steps_of(variant) if step not in passed_steps)
    attempts = 1 + retries if own_outcomes else 0
    return Standing(measurement, last_fault, given_up, steps_left, attempts, excused)


def _is_excusable(job: Job, variant: str, step: Step, fault: Fault) -> bool:
    has_only_stock_ops = variant in BASELINES and not job.promises[variant].has_kernels
    return has_only_stock_ops and step is Step.WATCHER and fault.by_watcher


def next_request(
    job: Job, step: Step, outcomes: Sequence[Outcome], variants: Iterable[str] | None = None
) -> Request | None:
    """The next try at this step, or None once every variant is past it or settled.

    `variants` are those that may be tried, in their order. By default they are all of the job's.
    """
    waiting = []
    for variant in job.promises if variants is None else variants:
        standing = standing_of(job, variant, outcomes)
        if not standing.settled and step in standing.steps_left:
            waiting.append(variant)
    if not waiting:
        return None
    if step is not Step.TIMING:
        waiting = waiting[:1]
    requests = [outcome.request for outcome in outcomes]
    tries = sum(request.step is step and waiting[0] in request.variants for request in requests)
    stock_is_broken = "stock" in job.promises and standing_of(job, "stock", outcomes).given_up
    return Request(job, step, tuple(waiting), tries + 1, stock_is_broken)


def against_stock(outcome: Outcome, earlier: Sequence[Outcome]) -> Outcome:
    """Add to a variant's checks what only stock's outcome can tell: `values_differing` and the check `stock_ratio`."""
    job = outcome.request.job
    variant = outcome.request.variants[0]
    if variant == "stock" or "stock" not in job.promises or outcome.request.step is Step.TIMING:
        return outcome
    measurement = outcome.measurement
    stock = standing_of(job, "stock", earlier).measurement
    if measurement.output is not None and stock.output is not None:
        differing = int(deviation.differing(measurement.output, stock.output).sum())
        measurement += Measurement(columns={"values_differing": differing})
    if finding := _stock_ratio(job, variant, measurement, stock):
        measurement += Measurement((finding,))
    return replace(outcome, measurement=measurement)


def _stock_ratio(job: Job, variant: str, measurement: Measurement, stock: Measurement) -> Finding | None:
    """Hold the error to a multiple of stock's. A stock that is itself wrong sets no limit."""
    promise = job.promises[variant]
    if promise.times_stock is None or Finding("accuracy", None) not in stock.findings:
        return None
    is_absolute = promise.max_abs_err is not None or stock.columns.get("max_rel_err") is None
    column = "max_abs_err" if is_absolute else "max_rel_err"
    error = measurement.columns.get(column)
    stocks_error = stock.columns.get(column)
    if error is None or stocks_error is None:
        return None
    if error <= max(promise.times_stock * stocks_error, promise.floor):
        return Finding("stock_ratio", None)
    return Finding("stock_ratio", f"error {error:.3g} is over {promise.times_stock:g} times stock's {stocks_error:.3g}")
