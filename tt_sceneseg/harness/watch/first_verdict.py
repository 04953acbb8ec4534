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
    With `usual_s`, a try that takes far longer is cut short. That counts only if the next one hangs too.
    """

    def attempt(number: int, seconds: float | None = None) -> Outcome:
        return device.accuracy(Request(job, Step.EXECUTE, (variant,), number), seconds)

    def conclude(outcome: Outcome, words: str | None = None) -> list[Outcome]:
        fault = outcome.fault
        if fault and fault.activity.variant is None:
            device.recover_if_ended(fault)
            return []
        say(f"{job} {variant}: {words or _worded(outcome)}")
        if fault and fault.may_have_harmed_the_device:
            outcome = replace(outcome, recovery=device.recover(fault))
        return [outcome]

    seconds = usual_s and max(SUSPICIOUS_FACTOR * usual_s, SUSPICIOUS_S)
    first = attempt(1, seconds)
    if seconds and _has_hung(first) and first.duration_s >= seconds:
        suspected = conclude(first, f"no answer after {first.duration_s:.0f} s, so it is run again under the watcher.")
        if device.lost or not suspected:
            return []
        second = attempt(2)
        return suspected + conclude(second) if _has_hung(second) else conclude(second)

    outcomes = conclude(first)
    if outcomes and retries and _needs_explaining(first) and not device.lost:
        outcomes += conclude(attempt(2))
    return outcomes


def _has_hung(outcome: Outcome) -> bool:
    return outcome.fault is not None and outcome.fault.kind is FaultKind.HANG


def _needs_explaining(outcome: Outcome) -> bool:
    fault = outcome.fault
    if fault is None or outcome.measurement.problems:  # a wrong result is never tried again
        return False
    return fault.kind in ENDS_THE_WORKER and fault.worth_retrying


def _worded(outcome: Outcome) -> str:
    if problems := outcome.measurement.problems:
        return f"accuracy FAILED: {next(iter(problems.values()))}"
    if outcome.fault:
        return f"{outcome.word.replace('_', ' ')}: {outcome.fault.reason}"
    columns = outcome.measurement.columns
    errors = {"abs": columns.get("max_abs_err"), "rel": columns.get("max_rel_err")}
    sizes = [f"{kind} error {error:.2g}" for kind, error in errors.items() if error is not None]
    return f"accuracy passed: {', '.join(sizes)}"
