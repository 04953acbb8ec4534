"""The nightly flow."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from prefect import flow
from prefect.logging import get_run_logger
from prefect.states import Cancelled, State
from prefect.utilities.annotations import quote

from flows import display, schedule, terminal
from flows.parameters import as_flow_parameters
from tasks import device, inputs, results
from tasks.artifacts import Artifacts
from tt_sceneseg.execution.messages import Job
from tt_sceneseg.harness.earlier import recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.runner import Hooks, run_plan
from tt_sceneseg.harness.worker_process import WorkerProcess, head_start
from tt_sceneseg.results.rows import Row

# How `tt-sceneseg run` hears of the night's end even if Prefect's server never does.
ENDINGS: ContextVar[list[str | BaseException]] = ContextVar("endings")


class NightFailed(Exception):
    """The run went to its end, and not everything passed."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


@flow(name="tt-sceneseg", persist_result=False)
@as_flow_parameters()
def nightly(**parameters: Any) -> str | State:
    """Check that the fused kernels are right and faster than the stock ops, and say what changed."""
    endings = ENDINGS.get([])
    try:
        options = Options.of(**parameters)
        if schedule.superseded():
            return Cancelled(name="Skipped", message="This night was missed, and a later one is already due.")
        schedule.require_pinned(options)
        with head_start() as spare:
            endings.append(run_id := _night(options, spare))
        return run_id
    except BaseException as error:
        endings.append(error)
        raise


def _night(options: Options, spare: WorkerProcess) -> str:
    earlier = recall(options)
    weights, samples = inputs.load_weights(earlier.options), inputs.preprocess_samples(earlier.options)
    plan = inputs.plan_cases(quote(earlier), weights, quote(samples), spare)  # type: ignore[call-overload]
    artifacts = Artifacts(_logged(partial(terminal.warn, about="Prefect")))
    with display.Progress(plan, _logged(terminal.show)) as progress:

        def saved(job: Job, rows: list[Row]) -> None:
            progress.advance(job, rows)
            artifacts.show_progress(progress.share)

        run_id = run_plan(plan, Hooks(progress.say, saved, device.attempt, results.finish), spare)
    review = results.review_run(plan.options, run_id)
    display.conclude(review, plan.options)
    results.publish(quote(review), quote(artifacts))  # type: ignore[call-overload]
    if review.exit_status:
        raise NightFailed(review.verdict, review.exit_status)
    return run_id


def _logged(show: Callable[[str], None]) -> Callable[[str], None]:
    """Also for the run's log in the Prefect UI."""

    def both(text: str) -> None:
        with suppress(RuntimeError):
            get_run_logger().info("%s", text)
        show(text)

    return both
