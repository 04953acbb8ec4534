"""Sentences about one run: what it ran on, why rows did not pass, and what else is worth knowing."""

from typing import NamedTuple

import pandas as pd

from tt_sceneseg.results.analysis import sweeps, verdict
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.analysis.sweeps import Sweep
from tt_sceneseg.results.analysis.time_ratio import Row
from tt_sceneseg.results.render import wording

LAUNCH_COST = "A time at launch cost is that of an empty program. Its speed-up counts launches, not arithmetic."
NO_BEST_ON_CPU = "No setting of a sweep is named the best, since the host's times say nothing about a card."
LEAST_LOSS_TOLD = 0.001
NAMED_SETTINGS = 8  # of those that cannot be told apart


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
    lines += _foreground_losses(run)
    all_sweeps = sweeps_of(run)
    if all_sweeps and backend(run) == "cpu":
        lines.append(NO_BEST_ON_CPU)
    lines += filter(None, map(_ranking, all_sweeps))
    return lines


def _foreground_losses(run: pd.DataFrame) -> list[str]:
    """Name the row of each variant that loses most of the foreground, if that is worth a word."""
    masks = run[run["iou_foreground"] < 1 - LEAST_LOSS_TOLD].sort_values("iou_foreground")
    worst_rows = masks.drop_duplicates(["probe", "variant"]).itertuples()
    return [f"{wording.name(row)}: loses {1 - row.iou_foreground:.2%} of the foreground's IoU" for row in worst_rows]


def remarks_on(review: Review) -> list[str]:
    """Give the run's remarks, after a word on a run that stays out of the history."""
    run = review.run
    if not review.is_aside:
        return remarks(run)
    branches = " and ".join(run["git_branch"].dropna().unique())
    tree = "a dirty tree" if run["git_dirty"].any() else f"branch {branches}"
    aside = f"This is a run of {tree}. It is judged against the scheduled history, and stays out of its baseline."
    return [aside, *remarks(run)]


def sweeps_of(run: pd.DataFrame) -> list[Sweep]:
    """Rank each sweep afresh, since the column `best_setting` of an older run followed another rule."""
    settings = run[run["variant"].str.contains("[", regex=False)].astype(object)
    rows = settings.where(settings.notna(), None).to_dict("records")
    for row in rows:
        row["time_samples"] = None if row["time_samples"] is None else list(row["time_samples"])
    return sweeps.sweeps_in(rows)


def _ranking(sweep: Sweep) -> str | None:
    """Name a sweep's best setting, or those that cannot be told apart. Say nothing if none was ranked."""
    if len(sweep.settings) == 1 or not any(map(sweeps.figure_of, sweep.contenders)):
        return None
    first = sweep.contenders[0]
    case = f"{first['probe']} {first['case']}"
    figure = "measured time" if first["backend"] == "card" else "estimate for a p150"
    if sweep.best:
        return f"Best of {case}, by its {figure}: {_with_figure(sweep.best)}"
    named = [_with_figure(row) for row in sweep.contenders]
    return f"No best of {case}: the {figure} cannot tell apart {wording.first_few(named, NAMED_SETTINGS, ', ')}"


def _with_figure(setting: Row) -> str:
    return f"{setting['variant']} ({wording.duration(sweeps.figure_of(setting), 'ns') or 'unknown'})"


def first_and_more(rows: pd.DataFrame) -> str:
    """Name the first of these rows, and count the others."""
    first = wording.name(rows.iloc[0])
    return f"{first} and {len(rows) - 1} more" if len(rows) > 1 else first
