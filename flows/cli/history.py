"""The commands that work on stored results: `changes`, `report`, `accept` and `exclude`."""

from collections.abc import Mapping
from pathlib import Path

from flows.common import display, terminal
from tt_sceneseg.results.analysis import review
from tt_sceneseg.results.analysis.changes import NEEDED, find_changes
from tt_sceneseg.results.analysis.culprits import explained
from tt_sceneseg.results.render import change_wording
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store.tables import load
from tt_sceneseg.system.errors import InputError


def show_changes(results: Path) -> None:
    rows = load(results, columns=NEEDED)
    if rows.empty:
        raise InputError(f"{results} holds no runs yet")
    display.show_changes(explained(results, find_changes(rows)))


def report(results: Path, run_id: str | None, output: Path | None) -> None:
    path = (output or results / "report.html").absolute()
    write_report(review.Review.of(results, run_id), path)
    terminal.show(str(path))


def accept(results: Path, wanted: Mapping[str, str | None], everything: bool, reason: str) -> None:
    """Accept the listed changes that have the `wanted` values in their columns."""
    if not (everything or any(wanted.values())):
        raise InputError("say which changes: a run id, --probe, --case, --variant, --metric or --all")
    accepted = review.accept(results, reason, **wanted)
    if accepted.empty:
        raise InputError("no listed change matches; `tt-sceneseg changes` shows them")
    terminal.show("Accepted:")
    terminal.show_table(*change_wording.changes_table(accepted))


def exclude(results: Path, run_id: str, reason: str, undo: bool) -> None:
    review.exclude(results, run_id, reason, undo)
    where = "back in" if undo else "left out of"
    terminal.show(f"Run {run_id} is {where} the analysis.")
