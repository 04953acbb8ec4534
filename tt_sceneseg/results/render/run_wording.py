"""Sentences about one run: what it ran on, why rows did not pass, and what else is worth knowing."""

from typing import Any, NamedTuple

import pandas as pd

from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import wording

LAUNCH_COST = "A time at launch cost is that of an empty program. Its speed-up counts launches, not arithmetic."


class Reason(NamedTuple):
    """Why some rows did not pass."""

    line: str
    command: str | None  # that shows it again


def backend(run: pd.DataFrame) -> str:
    return str(run["backend"].iloc[0])


def has_stand_in_weights(run: pd.DataFrame) -> bool:
    """Tell whether any row used a stand-in. A row whose probe asked for no weights has no source."""
    return bool(run["weights_source"].isin(["seeded", "imagenet"]).any())


def setting(run: pd.DataFrame) -> str:
    """Say which backend the run had, and which weights if any row used them."""
    where = f"Backend {backend(run)} ({wording.CLOCKS.get(backend(run), '')})"
    if run["weights_source"].isin(["imagenet"]).any():
        return f"{where}, with STAND-IN weights that segment nothing: an ImageNet encoder under a seeded decoder."
    if has_stand_in_weights(run):
        return f"{where}, with STAND-IN weights, not the trained network."
    if run["weights_source"].notna().any():
        return f"{where}, with the given weights."
    return f"{where}."


def worst_first(run: pd.DataFrame) -> pd.DataFrame:
    """Sort rows by their status, with failures first. Rows of one status keep their order."""
    return run.sort_values("status", key=lambda statuses: statuses.astype(str).map(verdict.rank), kind="stable")


def trouble(run: pd.DataFrame) -> list[Reason]:
    """Give each reason why rows did not pass, once, with failures first."""
    not_passed = worst_first(run[run["status"] != "passed"])
    reasons = []
    for _, rows in not_passed.groupby(["status", "reason"], sort=False, dropna=False):
        row = rows.iloc[0]
        outcome = f"failed {row.failed_check}" if row.status == "failed" else row.status
        line = f"{first_and_more(rows)}: {outcome}: {wording.text(row.reason)}"
        command = None if row.status == "not_run" else wording.text(row.reproduce)
        reasons.append(Reason(line, command))
    return reasons


def remarks(run: pd.DataFrame) -> list[str]:
    """Say what could not be checked, and which setting of each sweep is the best."""
    lines = []
    if run["at_launch_cost"].fillna(False).any():
        lines.append(LAUNCH_COST)
    for note, rows in run.groupby("note", sort=False):
        lines.append(f"{first_and_more(rows)}: {note}")
    scans = run[(run["status"] == "passed") & run["sizes_passed"].notna()]
    for how_many, rows in scans.groupby("sizes_passed", sort=False):
        lines.append(f"{first_and_more(rows)}: right at {wording.counted(int(how_many), 'drawn size')}")
    for row in run[run["best_setting"].fillna(False)].itertuples():
        lines.append(_best_setting(row))
    return lines


def remarks_on(review: Review) -> list[str]:
    """Give the run's remarks, after a word on a run that stays out of the history."""
    run = review.run
    if not review.is_aside:
        return remarks(run)
    branches = " and ".join(run["git_branch"].dropna().unique())
    tree = "a dirty tree" if run["git_dirty"].any() else f"branch {branches}"
    aside = f"This is a run of {tree}. It is judged against the scheduled history, and stays out of its baseline."
    return [aside, *remarks(run)]


def _best_setting(row: Any) -> str:
    best = f"Best of {row.probe} {row.case}: {row.variant}, {wording.timed(row)}"
    if row.backend == "cpu":
        return f"{best} of host time"
    if wording.is_true(row.at_launch_cost) and pd.notna(row.estimated_ns):
        return f"{best}, by its estimate of {wording.duration(row.estimated_ns, 'ns')} on a p150"
    return best


def first_and_more(rows: pd.DataFrame) -> str:
    """Name the first of these rows, and count the others."""
    first = wording.name(rows.iloc[0])
    return f"{first} and {len(rows) - 1} more" if len(rows) > 1 else first
