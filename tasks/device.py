"""The task that needs the device. Each attempt is one task run, and one request to the worker."""

from collections.abc import Callable

from prefect import task
from prefect.states import Failed, State

from tasks import FRESH, named
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.system.text import shortened
from tt_sceneseg.worker.messages import Request, Step

TASK_NAMES = {Step.WATCHER: "run under watcher", Step.EXECUTE: "run checks", Step.TIMING: "time traces"}


def attempt(request: Request, make_attempt: Callable[[], Outcome]) -> Outcome:
    """Make the attempt as a task run, which fails if the attempt did not pass."""
    outcomes: list[Outcome] = []  # and not the task's result, which Prefect would write into its log

    def kept() -> Outcome:
        outcomes.append(make_attempt())
        return outcomes[0]

    state = named(_attempt, _title(request), TASK_NAMES[request.step])(kept, return_state=True)
    if not outcomes:
        raise state.result(raise_on_failure=False)
    return outcomes[0]


# Prefect's time-out cannot stop native code. The request's own limit does, by killing the worker.
@task(**FRESH)
def _attempt(make_attempt: Callable[[], Outcome]) -> State | None:
    outcome = make_attempt()
    return None if outcome.passed else Failed(message=shortened(str(outcome.reason)))


def _title(request: Request) -> str:
    title = f"{request.job}: {'timing' if request.step is Step.TIMING else request.variants[0]}"
    if request.step is Step.WATCHER:
        title += " under the watcher"
    if request.attempt > 1:
        title += f", attempt {request.attempt}"
    return title
