"""A round's first verdict: the accuracy of one variant, before anything else is done."""

from collections.abc import Callable
from dataclasses import replace

from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.watch.kept_device import ENDS_THE_WORKER, KeptDevice
from tt_sceneseg.worker.messages import FaultKind, Job, Request, Step

# A simulator's own limit on a hang is minutes. So a variant is suspected of one when it takes this many times as long
# as it did before the edit, and at least this long. Compiling does not count.
SUSPICIOUS_FACTOR = 5
SUSPICIOUS_S = 15


def first_verdict(
    device: KeptDevice, job: Job, variant: str, retries: int, usual_s: float | None, say: Callable[[str], None]
) -> list[Outcome]:
    """Check the variant's accuracy and say what came of it. A hang or a crash is tried once more, under the watcher.

    This returns the outcomes. There are none if the variant could not even be started: its case may be gone.
    With `usual_s`, a try that takes far longer is cut short and does not count, and the next is under the watcher.
    """
    outcomes: list[Outcome] = []
    seconds = usual_s and max(SUSPICIOUS_FACTOR * usual_s, SUSPICIOUS_S)
    while not device.lost:
        outcome = device.accuracy(Request(job, Step.EXECUTE, (variant,), len(outcomes) + 1), seconds)
        fault = outcome.fault
        if fault and fault.activity.variant is None:
            device.recover_if_ended(fault)
            break
        if fault and fault.kind is FaultKind.HANG and seconds and outcome.duration_s >= seconds:
            say(f"{job} {variant}: no answer after {outcome.duration_s:.0f} s, so it is run again under the watcher.")
            device.recover(fault)
            seconds = None
            continue

        seconds = None
        say(f"{job} {variant}: {_worded(outcome)}")
        if fault and fault.may_have_harmed_the_device:
            outcome = replace(outcome, recovery=device.recover(fault))
        outcomes.append(outcome)
        is_to_explain = fault is not None and fault.kind in ENDS_THE_WORKER and fault.worth_retrying
        if not is_to_explain or outcome.measurement.problems or len(outcomes) > min(retries, 1):
            break
    return outcomes


def _worded(outcome: Outcome) -> str:
    if problems := outcome.measurement.problems:
        return f"accuracy FAILED: {next(iter(problems.values()))}"
    if outcome.fault:
        return f"{outcome.word.replace('_', ' ')}: {outcome.fault.reason}"
    columns = outcome.measurement.columns
    errors = {"abs": columns.get("max_abs_err"), "rel": columns.get("max_rel_err")}
    sizes = [f"{kind} error {error:.2g}" for kind, error in errors.items() if error is not None]
    return f"accuracy passed: {', '.join(sizes)}"
