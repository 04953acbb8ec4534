"""What a person at the terminal sees."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from tt_sceneseg.harness.plan import Plan
    from tt_sceneseg.results.review import Review

STYLES = {
    "passed": "green",
    "better": "green",
    **dict.fromkeys(("failed", "hung", "crashed", "worse", "MISSED"), "bold red"),
}
REASONS = 12


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    return console if console.is_terminal else Console(markup=False, highlight=False, emoji=False, width=200)


def show(text: str, style: str = "") -> None:
    with suppress(OSError):  # a closed or full stdout must not stop the measuring
        _console().print(text, style=style, soft_wrap=True)


def say(text: str) -> None:
    """Progress: for the terminal, and for the run's log in the Prefect UI."""
    from prefect.logging import get_run_logger

    with suppress(RuntimeError):
        get_run_logger().log(logging.INFO, "%s", text)
    show(text)


def show_table(headings: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold", justify="right" if heading in ("time", "speed-up") else "left")
    for cells in rows:
        table.add_row(*(Text(cell, STYLES.get(cell, "")) for cell in cells))
    with suppress(OSError):
        _console().print(table)


def announce(plan: "Plan") -> None:
    from tt_sceneseg.reference.assets import STAND_IN_NOTICE

    chosen = " (the first present of card, sim and cpu)" if plan.options.backend == "auto" else ""
    say(f"Backend {plan.backend}{chosen}: {len(plan.jobs)} cases.")
    say(STAND_IN_NOTICE if plan.weights.source == "seeded" else f"Using the weights in {plan.weights.path}.")


def show_changes(changes: "pd.DataFrame") -> None:
    from tt_sceneseg.results import wording

    show(wording.changes_summary(changes), "bold")
    if not changes.empty:
        show_table(*wording.changes_table(changes))


def conclude(review: "Review", regressions: int) -> None:
    from tt_sceneseg.results import wording

    run = review.run
    show("")
    show_changes(review.changes)
    show_table(*wording.results_table(run))
    for _, rows in list(run[run["status"] != "passed"].groupby(["status", "reason"], sort=False))[:REASONS]:
        row, more = rows.iloc[0], f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        check = f" {row['failed_check']}" if row["status"] == "failed" else ""
        show(f"{row['probe']} {row['case']} {row['variant']}{more}: {row['status']}{check}: {row['reason']}")
        if row["status"] != "not_run":
            show(f"  {row['reproduce']}", "dim")
    show(wording.setting(run))
    show(wording.verdict(run), "bold red" if wording.exit_status(run) else "bold green")
    if regressions:
        show(f"FAILED on {regressions} regressions, listed above", "bold red")
    show(f"Report:  {review.root / 'runs' / review.run_id / 'report.html'}")
    show(f"Results: {review.root / 'cases' / review.run_id}.parquet")
