"""The nightly flow."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from prefect import flow
from prefect.states import Cancelled, State
from prefect.utilities.annotations import quote

from flows.common import display, terminal
from flows.common.endings import NightFailed, logged, plainly, stop_signals
from flows.common.parameters import as_flow_parameters
from flows.server import own_server, schedule
from tasks import commits, device, inputs, results, shares
from tasks.artifacts import Artifacts
from tt_sceneseg.harness.earlier import Earlier, recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.runner import Hooks, run_agenda
from tt_sceneseg.harness.split import run_split
from tt_sceneseg.harness.worker_process import head_start
from tt_sceneseg.results.render.report import reporting_if_cut_short
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.worker.messages import Job

__all__ = ["NightFailed", "nightly"]


@flow(name="tt-sceneseg", persist_result=False, validate_parameters=False)
@as_flow_parameters(Options.model_fields)
@plainly
def nightly(**parameters: Any) -> str | State:
    """Check that the fused kernels are right and faster than the stock ops, and say what changed."""
    given = Options.of(**parameters)
    if schedule.superseded():
        return Cancelled(name="Skipped", message="This night was missed, and a later one is already due.")
    schedule.require_pinned(given)
    earlier, say = recall(given), logged(terminal.show)
    options, artifacts = (
        earlier.options,
        Artifacts(logged(partial(terminal.warn, about="Prefect")), own_server.report_link),
    )
    with reporting_if_cut_short(options.root, artifacts.show_results) as note:

        def started(run_id: str) -> None:
            note(run_id)
            artifacts.name_after(run_id)
            own_server.report_link(options.root / "runs" / run_id / "report.html")
            say(f"Run {run_id}.")

        if options.ref:
            run_id = commits.run_at_ref(options, say, started, schedule.is_scheduled())
        else:
            run_id = _measure(earlier, artifacts, say, started)
        review = results.review_run(options, run_id)
        if options.bisect_budget:
            review = commits.with_culprits(quote(review), options, say)  # type: ignore[call-overload]
    display.conclude(review, options)
    results.publish(quote(review), quote(artifacts))  # type: ignore[call-overload]
    if review.exit_status:
        raise NightFailed(f"{review.verdict}. Run {run_id}", review.exit_status)
    return run_id


def _measure(earlier: Earlier, artifacts: Artifacts, say: Callable[[str], None], started: Callable[[str], None]) -> str:
    with head_start() as spare:
        agenda = inputs.list_cases(quote(earlier), spare)  # type: ignore[call-overload]
        agenda = replace(agenda, setting=agenda.setting.model_copy(update={"scheduled": schedule.is_scheduled()}))
        with display.Progress(agenda, say) as progress, stop_signals() as stop_if_asked:

            def saved(job: Job, rows: list[Row]) -> None:
                progress.advance(job, rows)
                artifacts.show_progress(progress.share)
                stop_if_asked()

            hooks = Hooks(progress.say, saved, started, device.attempt, results.finish)
            if not agenda.options.devices:
                return run_agenda(agenda, hooks, spare)
            spare.kill()
            with shares.launcher(agenda, hooks) as launch:
                return run_split(agenda, hooks, launch)
