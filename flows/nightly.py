"""The nightly flow."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from prefect.states import Cancelled, State

from flows.common import display, night, terminal
from flows.common.exporting import exporting
from flows.common.flow import NightFailed, logged, our_flow
from flows.common.parameters import as_flow_parameters
from flows.common.stopping import stop_signals
from flows.server import own_server, schedule
from tasks import as_it_is, commits, device, inputs, results, shares
from tasks.artifacts import Artifacts
from tt_sceneseg.harness.earlier import Earlier, recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.runner import Hooks, run_agenda
from tt_sceneseg.harness.split import run_split
from tt_sceneseg.harness.worker_process import head_start
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.worker.messages import Job

__all__ = ["NightFailed", "nightly"]

say = logged(terminal.show)
warn_about_prefect = logged(partial(terminal.warn, about="Prefect"), logging.WARNING)


@our_flow("tt-sceneseg")
@as_flow_parameters(Options.model_fields)
def nightly(**parameters: Any) -> str | State:
    """Check that the fused kernels are right and faster than the stock ops, and say what changed."""
    if schedule.is_superseded():
        return Cancelled(name="Skipped", message="This night was missed, and a later one is already due.")
    with exporting(parameters):
        given = Options.of(**parameters)
        schedule.require_pinned(given)
        earlier = recall(given)
        artifacts = Artifacts(warn_about_prefect, own_server.report_link)
        review = _measure_and_review(earlier, artifacts)
        night.conclude(review, earlier.options)
    results.publish(as_it_is(review), as_it_is(artifacts))
    if review.exit_status:
        raise NightFailed(f"{review.verdict}. Run {review.run_id}", review.exit_status)
    return review.run_id


def _measure_and_review(earlier: Earlier, artifacts: Artifacts) -> Review:
    options = earlier.options
    with night.if_cut_short(options, say, artifacts.show_results) as has_rows:

        def started(run_id: str) -> None:
            has_rows(run_id)
            artifacts.name_after(run_id)
            own_server.report_link(options.root / "runs" / run_id / "report.html")  # by which `serve` finds the run
            say(f"Run {run_id}.")

        if options.ref:
            run_id = commits.run_at_ref(options, say, started, schedule.is_scheduled())
        else:
            run_id = _measure(earlier, artifacts, started)
        review = results.review_run(options, run_id)
        if options.bisect_budget:
            review = commits.with_culprits(as_it_is(review), options, say)
        return review


def _measure(earlier: Earlier, artifacts: Artifacts, started: Callable[[str], None]) -> str:
    """Run the working tree's cases, on one device or on several, and return the run's id."""
    with head_start() as spare:
        agenda = inputs.list_cases(as_it_is(earlier), spare)
        agenda = replace(agenda, setting=agenda.setting.model_copy(update={"scheduled": schedule.is_scheduled()}))
        with display.Progress(agenda, say) as progress, stop_signals() as stop_if_asked:

            def saved(job: Job, rows: list[Row]) -> None:
                progress.advance(job, rows)
                artifacts.show_progress(progress.fraction_done)
                stop_if_asked()

            hooks = Hooks(say, saved, started, device.attempt, results.finish)
            if not agenda.options.devices:
                return run_agenda(agenda, hooks, spare)
            spare.kill()  # each card starts its own workers
            with shares.launcher(agenda, hooks) as launch:
                return run_split(agenda, hooks, launch)
