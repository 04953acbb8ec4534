"""What the Prefect UI shows of a run. The night goes on whatever becomes of the server."""

import re
from collections.abc import Callable
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from tt_sceneseg.results import wording
from tt_sceneseg.results.review import Review


class Artifacts:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn, self._failed, self._percent = warn, False, 0
        self._progress = self._try(create_progress_artifact, 0, description="Cases finished")

    def show_progress(self, share: float) -> None:
        if (percent := int(100 * share)) != self._percent and not self._failed:
            self._percent = percent
            self._try(update_progress_artifact, self._progress, percent)

    def show_results(self, review: Review) -> None:
        """Tried even after a failure, since the server may be back."""
        run, changes = review.run, review.changes
        heading = f"## {_escaped(review.verdict)}\n\n{_escaped(wording.setting(run))}\n\n"
        listed = "" if changes.empty else markdown(wording.changes_table(changes))
        others = [[r.probe, r.case, r.variant, r.status, r.reason] for r in run[run["status"] != "passed"].itertuples()]
        why = markdown((["probe", "case", "variant", "status", "reason"], others)) if others else ""
        summary, table = wording.changes_summary(changes), markdown(wording.results_table(run))
        if self._try(create_markdown_artifact, f"{heading}{summary}\n\n{listed}", "changes", "What changed"):
            self._try(create_markdown_artifact, f"{heading}{why}\n\n{table}", "results", "Every row of the run")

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


def _escaped(text: str) -> str:
    """Names come from users' files, and must not become links, HTML or table cells."""
    return re.sub(r"[\\`*_\[\]<>|&~!@:]", lambda found: f"&#{ord(found[0])};", " ".join(str(text).split()))


def markdown(table: wording.Table) -> str:
    headings, rows = table
    return "\n".join(f"| {' | '.join(map(_escaped, cells))} |" for cells in [headings, ["---"] * len(headings), *rows])
