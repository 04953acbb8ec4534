"""Writing a case's rows, and telling people what a run found."""

import re
from collections import Counter

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from tasks.inputs import HOST_TASK
from tt_sceneseg.harness.night import Night
from tt_sceneseg.harness.plan import Job
from tt_sceneseg.results import wording
from tt_sceneseg.results.changes import regressions
from tt_sceneseg.results.report import write_report
from tt_sceneseg.results.review import Review

EVENT_CHANGES = 20


@task(name="write parquet", task_run_name="{job}: write", timeout_seconds=300, **HOST_TASK)
def write_parquet(night: Night, job: Job) -> str:
    return ", ".join(
        f"{count} {status}" for status, count in Counter(row["status"] for row in night.finish(job)).items()
    )


@task(name="find changes", timeout_seconds=600, **HOST_TASK)
def review_run(night: Night) -> Review:
    review = Review.of(night.ledger.root, night.ledger.run_id)
    for folder in (night.ledger.folder, night.ledger.root):
        write_report(review, folder / "report.html")
    return review


@task(name="publish", timeout_seconds=120, **HOST_TASK)
def publish(review: Review, exit_status: int) -> None:
    run, changes = review.run, review.changes
    heading = f"## {_escaped(wording.verdict(run))}\n\n{_escaped(wording.setting(run))}\n\n"
    listed = "" if changes.empty else _markdown(wording.changes_table(changes))
    create_markdown_artifact(f"{heading}{wording.changes_summary(changes)}\n\n{listed}", "changes", "What changed")
    problems = [[r.probe, r.case, r.variant, r.status, r.reason] for r in run[run["status"] != "passed"].itertuples()]
    why = _markdown((["probe", "case", "variant", "status", "reason"], problems)) if problems else ""
    create_markdown_artifact(
        f"{heading}{why}\n\n{_markdown(wording.results_table(run))}", "results", "Every row of the run"
    )

    worse = regressions(review.changes_of_this_run())
    payload = {
        "run_id": review.run_id,
        "exit_status": exit_status,
        "verdict": wording.verdict(run),
        "regressions": len(worse),
        "changes": [" | ".join(cells) for cells in wording.changes_table(changes)[1][:EVENT_CHANGES]],
        "report": str(review.root / "runs" / review.run_id / "report.html"),
    }
    resource = {"prefect.resource.id": f"tt-sceneseg.run.{review.run_id}", "prefect.resource.name": review.run_id}
    for event in ["finished"] + ["regressed"] * (not worse.empty):
        emit_event(f"tt-sceneseg.run.{event}", resource, payload=payload)


def _escaped(text: str) -> str:
    """Names come from users' files, and must not become links, HTML or table cells."""
    return re.sub(r"[\\`*_\[\]<>|&~!@:]", lambda found: f"&#{ord(found[0])};", " ".join(str(text).split()))


def _markdown(table: wording.Table) -> str:
    headings, rows = table
    return "\n".join(f"| {' | '.join(map(_escaped, cells))} |" for cells in [headings, ["---"] * len(headings), *rows])
