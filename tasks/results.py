"""Writing a case's rows, and telling people what a run found."""

from collections.abc import Sequence

from prefect import task
from prefect.events import emit_event
from prefect.utilities.annotations import quote

from tasks import FRESH, HOST_TASK, named
from tasks.artifacts import Artifacts
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.worker.messages import Job

EVENT_CHANGES = 20


@task(name="write parquet", **FRESH)
def _finish(record: Record, job: Job, outcomes: Sequence[Outcome], stopped: str | None) -> list[Row]:
    return record.finish(job, outcomes, stopped)


def finish(record: Record, job: Job, outcomes: Sequence[Outcome], stopped: str | None) -> list[Row]:
    return named(_finish, f"{job}: write")(record, quote(job), [quote(each) for each in outcomes], stopped)


@task(name="find changes", timeout_seconds=600, **HOST_TASK)
def review_run(options: Options, run_id: str) -> Review:
    return reported(Review.of(options.root, run_id))


@task(name="publish", **FRESH)
def publish(review: Review, artifacts: Artifacts) -> None:
    artifacts.show_results(review)
    payload = {
        "run_id": review.run_id,
        "exit_status": review.exit_status,
        "verdict": review.verdict,
        "regressions": review.worse,
        "changes": [" | ".join(cells) for cells in change_wording.changes_table(review.changes)[1][:EVENT_CHANGES]],
        "report": str(review.report),
    }
    resource = {"prefect.resource.id": f"tt-sceneseg.run.{review.run_id}", "prefect.resource.name": review.run_id}
    for event in ["finished"] + ["regressed"] * (not review.regressions.empty):
        emit_event(f"tt-sceneseg.run.{event}", resource, payload=payload)
