"""Writing a case's rows, and telling people what a run found."""

from collections.abc import Sequence

from prefect import task
from prefect.events import emit_event

from tasks import FRESH, RETRIED, as_it_is, named
from tasks.artifacts import Artifacts
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.worker.messages import Job

MOST_CHANGES = 20  # in an event

_finish = task(name="write parquet", **FRESH)(Record.finish)


def finish(record: Record, job: Job, outcomes: Sequence[Outcome], stopped: str | None) -> list[Row]:
    """Write a job's rows, in a task that is named after the job."""
    return named(_finish, f"{job}: write")(record, as_it_is(job), as_it_is(outcomes), stopped)


@task(name="find changes", timeout_seconds=600, **RETRIED)
def review_run(options: Options, run_id: str) -> Review:
    """Hold a run against its history, and write its report."""
    return reported(Review.of(options.root, run_id))


@task(name="publish", **FRESH)
def publish(review: Review, artifacts: Artifacts) -> None:
    """Show the results in the UI, and emit the events that automations wait for."""
    artifacts.show_results(review)
    _headings, changes = change_wording.changes_table(review.changes)
    payload = {
        "run_id": review.run_id,
        "exit_status": review.exit_status,
        "verdict": review.verdict,
        "regressions": review.worse,
        "changes": [" | ".join(cells) for cells in changes[:MOST_CHANGES]],
        "report": str(review.report),
    }
    resource = {"prefect.resource.id": f"tt-sceneseg.run.{review.run_id}", "prefect.resource.name": review.run_id}
    emit_event("tt-sceneseg.run.finished", resource, payload=payload)
    if not review.regressions.empty:
        emit_event("tt-sceneseg.run.regressed", resource, payload=payload)
