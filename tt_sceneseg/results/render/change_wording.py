"""The changes in words, for the terminal, the Prefect artifacts and the report."""

from collections import Counter
from typing import Any

import pandas as pd

from tt_sceneseg.results.analysis.baseline import KEY
from tt_sceneseg.results.analysis.changes import MACHINE, TIMES, WORK
from tt_sceneseg.results.analysis.levels import MIN_HISTORY
from tt_sceneseg.results.render.wording import Table, duration


def changes_table(changes: pd.DataFrame) -> Table:
    return ["direction", "what", "change", "since run", "what else differed"], [
        [row.direction, subject(row), change(row), row.first_run, row.differed or "nothing recorded"]
        for row in changes.itertuples()
    ]


def leads(changes: pd.DataFrame) -> list[tuple[str, str | None]]:
    """For each change that came with a commit: which one, or the command that finds it."""
    return [
        (f"{subject(row)}, {row.metric}: {row.culprit or 'to find the commit'}", row.bisect)
        for row in changes[changes["bisect"] != ""].itertuples()
    ]


def changes_summary(changes: pd.DataFrame) -> str:
    """Counts variants, as the verdict does, and not the ways in which each has changed."""
    directions = changes.drop_duplicates([*KEY, "direction"])["direction"]
    counts = ", ".join(f"{count} {direction}" for direction, count in Counter(directions).items())
    summary = f"Changes: {counts}." if counts else "No changes."
    if short := changes.attrs.get("too_little_history"):
        summary += f" Too little history to judge the time of {short} series closely:"
        summary += f" each needs {MIN_HISTORY} earlier runs."
    return summary


def subject(row: Any) -> str:
    return f"{row.backend} " + (
        f"the whole machine {row.host}" if row.probe == MACHINE else f"{row.probe} {row.case} {row.variant}"
    )


def change(row: Any) -> str:
    if row.probe == MACHINE:
        return f"every {TIMES[row.metric]} {row.ratio - 1:+.0%}"
    if row.metric in TIMES:
        unit = "sim_clocks" if row.backend == "sim" else "ns"
        shares = f"{row.after / row.before - 1:+.0%}"
        if abs(row.machine_ratio - 1) >= 0.01:
            shares = f"its own {row.ratio - 1:+.0%}, the machine's {row.machine_ratio - 1:+.0%}"
        return f"{TIMES[row.metric]} {duration(row.before, unit)} → {duration(row.after, unit)} ({shares})"
    if row.metric == "work":
        return f"{WORK[row.count]} {row.before:,.0f} → {row.after:,.0f}"
    if row.metric == "error":
        return f"error {row.before:.1e} → {row.after:.1e}"
    return "output bits" if row.metric == "output" else f"{row.before} → {row.after}"
