"""What the Prefect UI shows of a run. The night goes on whatever becomes of the server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import markdown
from tt_sceneseg.system.text import first_line


class Artifacts:
    """The name, the progress bar and the pages of the flow run that is under way."""

    def __init__(self, warn: Callable[[str], None], link_to: Callable[[Path], str | None]) -> None:
        context = FlowRunContext.get()
        assert context and context.flow_run
        self._flow_run = context.flow_run
        self._warn = warn
        self._link_to = link_to
        self._server_has_failed = False
        self._percent = 0
        if self._flow_run.run_count > 1:
            self._try(self._delete_those_of_earlier_tries)
        self._progress_id = self._try(create_progress_artifact, 0, description="Cases finished")

    def name_after(self, run_id: str) -> None:
        """Name and tag the flow run. One that was retried has the name of its last run, and the tags of all."""

        def rename() -> None:
            with get_client(sync_client=True) as client:
                client.update_flow_run(self._flow_run.id, name=run_id, tags=[*self._flow_run.tags, run_id])

        self._try(rename)

    def show_progress(self, fraction_done: float) -> None:
        percent = int(100 * fraction_done)
        if percent != self._percent and not self._server_has_failed:
            self._percent = percent
            self._try(update_progress_artifact, self._progress_id, percent)

    def show_results(self, review: Review) -> None:
        """Make the two pages. This is tried even if the server has failed, since it may be back."""
        link = self._link_to(review.report)
        where = f"**[Open the report]({link})**" if link else markdown.escaped(f"Report: {review.report}")
        heading = markdown.heading(review, where)
        changes = f"{heading}\n{markdown.changes(review)}"
        every_row = f"{heading}\n{markdown.every_row(review)}"
        if self._try(create_markdown_artifact, changes, "changes", "What changed"):
            self._try(create_markdown_artifact, every_row, "results", "Every row of the run")

    def _delete_those_of_earlier_tries(self) -> None:
        ours = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[self._flow_run.id]))
        with get_client(sync_client=True) as client:
            for artifact in client.read_artifacts(artifact_filter=ours):
                client.delete_artifact(artifact.id)

    def _try(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Make a request of the server. If it fails, warn the first time, and return None."""
        retries = 0 if self._server_has_failed else 1
        try:
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: retries}):
                return request(*arguments, **options)
        except Exception as error:
            if not self._server_has_failed:
                cause = first_line(error)
                self._warn(f"the Prefect server has stopped answering ({cause}). The run goes on; its UI will lag")
            self._server_has_failed = True
            return None
