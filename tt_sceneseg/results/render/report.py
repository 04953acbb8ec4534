"""Writing a run's report: one self-contained HTML page, with no scripts, that fetches nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.system import files


def write_report(review: Review, path: Path) -> Path:
    """Write a run's report to this path, and give the path."""
    _save(_page(review), path)
    return path


def reported(review: Review) -> Review:
    """Write a run's report into its own folder and at the top of the results folder, and give the review back."""
    page = _page(review)
    _save(page, review.report)
    _save(page, review.root / "report.html")
    return review


@contextmanager
def reporting_if_cut_short(
    root: Path, then: Callable[[Review], None] = lambda review: None
) -> Iterator[Callable[[str], None]]:
    """Write the report of what a run has so far if the block raises, and pass its review to `then`.

    This yields a function. Call it with the run's id as soon as the run has rows.
    """
    run_ids: list[str] = []
    try:
        yield run_ids.append
    except BaseException:
        with suppress(Exception):  # such as the full disk that ended the run
            for run_id in run_ids:
                then(reported(Review.of(root, run_id)))
        raise


def _page(review: Review) -> str:
    from tt_sceneseg.results.render.page import contents  # It brings Jinja, which a check that passes never needs.

    return contents.html(review)


def _save(page: str, path: Path) -> None:
    with files.replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
