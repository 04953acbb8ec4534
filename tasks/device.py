"""The task that needs the device. Each attempt is one task run, and one request to the worker."""

from collections.abc import Sequence

from prefect import task
from prefect.states import Failed, State
from prefect.utilities.annotations import quote

from tasks import FRESH, named
from tt_sceneseg.harness import runner
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.worker.messages import Request, Step


# Prefect's time-out cannot stop native code. The request's own limit does, by killing the worker.
@task(**FRESH)
def _attempt(supervisor: Supervisor, request: Request, earlier: Sequence[Outcome]) -> Outcome | State:
    outcome = runner.attempt(supervisor, request, earlier)
    return outcome if outcome.passed else Failed(data=outcome, message=outcome.reason)


def attempt(supervisor: Supervisor, request: Request, earlier: Sequence[Outcome]) -> Outcome:
    what = "timing" if request.step is Step.TIMING else request.variants[0]
    title = f"{request.job}: {what}{' under the watcher' * (request.step is Step.WATCHER)}"
    title += f", attempt {request.attempt}" * (request.attempt > 1)
    name = {Step.WATCHER: "run under watcher", Step.EXECUTE: "run checks", Step.TIMING: "time traces"}[request.step]
    state = named(_attempt, title, name)(supervisor, quote(request), quote(earlier), return_state=True)
    outcome = state.result(raise_on_failure=False)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
