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


class Artifacts:
    def __init__(self, warn: Callable[[str], None], link_to: Callable[[Path], str | None]) -> None:
        context = FlowRunContext.get()
        assert context and context.flow_run
        self._flow_run, self._warn, self._link_to = context.flow_run, warn, link_to
        self._failed, self._percent = False, 0
        self._try(self._forget_earlier_tries)
        self._progress = self._try(create_progress_artifact, 0, description="Cases finished")

    def name_after(self, run_id: str) -> None:
        """A retried flow run has made several runs. Its name is the last, and its tags are all of them."""

        def rename() -> None:
            with get_client(sync_client=True) as client:
                client.update_flow_run(self._flow_run.id, name=run_id, tags=[*self._flow_run.tags, run_id])

        self._try(rename)

    def show_progress(self, share: float) -> None:
        if (percent := int(100 * share)) != self._percent and not self._failed:
            self._percent = percent
            self._try(update_progress_artifact, self._progress, percent)

    def show_results(self, review: Review) -> None:
        """Tried even after a failure, since the server may be back."""
        link = self._link_to(review.report)
        where = f"**[Open the report]({link})**" if link else markdown.escaped(f"Report: {review.report}")
        heading, rows = markdown.heading(review, where), markdown.every_row(review)
        if self._try(create_markdown_artifact, f"{heading}\n{markdown.changes(review)}", "changes", "What changed"):
            self._try(create_markdown_artifact, f"{heading}\n{rows}", "results", "Every row of the run")

    def _forget_earlier_tries(self) -> None:
        ours = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[self._flow_run.id]))
        with get_client(sync_client=True) as client:
            for artifact in client.read_artifacts(artifact_filter=ours) if self._flow_run.run_count > 1 else ():
                client.delete_artifact(artifact.id)

    def _try(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: int(not self._failed)}):
                return request(*arguments, **options)
        except Exception as error:
            if not self._failed:
                cause = f"{type(error).__name__}: {error}".partition("\n")[0]
                self._warn(f"the Prefect server has stopped answering ({cause}). The run goes on; its UI will lag")
            self._failed = True
            return None
