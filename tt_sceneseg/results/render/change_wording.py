"""The changes in words, for the terminal, the Prefect artifacts and the report."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tt_sceneseg.results.analysis import judge
from tt_sceneseg.results.analysis.baseline import KEY
from tt_sceneseg.results.analysis.metrics import MACHINE, TIMES, WORK
from tt_sceneseg.results.analysis.noise import MIN_HISTORY
from tt_sceneseg.results.analysis.time_changes import NOISY, SHORT_HISTORY, Unjudged
from tt_sceneseg.results.render.wording import Table, duration, first_few

HEADINGS = ["direction", "what", "change", "since run", "what else differed"]
VISIBLE_PART = 0.01  # a smaller move of the machine is not worth its words
NAMED_SHORT = 3  # series, of those with too little history
NAMED_NOISY = 6


def changes_table(changes: pd.DataFrame) -> Table:
    """Make a table with a line for each change."""
    lines = [
        [row.direction, subject(row), change(row), row.first_run, row.differed or "nothing recorded"]
        for row in changes.itertuples()
    ]
    return HEADINGS, lines


def leads(changes: pd.DataFrame) -> list[tuple[str, str | None]]:
    """Say for each change that came with a commit which one it was, and give the command that finds it."""
    return [
        (f"{subject(row)}, {row.metric}: {row.culprit or 'to find the commit'}", row.bisect)
        for row in changes[changes["bisect"] != ""].itertuples()
    ]


def changes_summary(changes: pd.DataFrame) -> str:
    """Count the changes, and name the series that could not be judged. A variant counts once, as in the verdict."""
    unjudged: Mapping[str, Unjudged] = changes.attrs.get("unjudged", {})
    short = [name for name, why in unjudged.items() if why.reason == SHORT_HISTORY]
    noisy = {name: why for name, why in unjudged.items() if why.reason != SHORT_HISTORY}
    directions = Counter(changes.drop_duplicates([*KEY, "direction"])["direction"])

    if directions:
        sentences = [f"Changes: {', '.join(f'{count} {direction}' for direction, count in directions.items())}."]
    elif noisy:
        sentences = ["No changes in what could be judged."]
    else:
        sentences = ["No changes."]
    if noisy:
        sentences.append(_too_noisy(noisy))
    if short:
        sentences.append(
            f"Too little history to judge the time of {len(short)} series closely: each needs {MIN_HISTORY} earlier"
            f" runs ({first_few(short, NAMED_SHORT, ', ')})."
        )
    return " ".join(sentences)


def _too_noisy(noisy: Mapping[str, Unjudged]) -> str:
    """Name the series whose noise could hide a change, with those first whose last time looks worst."""
    names = sorted(noisy, key=lambda name: noisy[name].last_ratio, reverse=True)
    described = [f"{name} ({_why_too_noisy(noisy[name])})" for name in names]
    return f"Too noisy to judge the time of {len(noisy)} series: {first_few(described, NAMED_NOISY, '; ')}."


def _why_too_noisy(why: Unjudged) -> str:
    last = f"last run {_percent(why.last_ratio)}"
    if why.reason == NOISY:
        return f"{last}, and only {_percent(why.smallest_ratio)} would show"
    return f"{last}, a second speed that it has often had"


def subject(row: Any) -> str:
    """Name what has changed: a series, or the machine."""
    if row.probe == MACHINE:
        return f"{row.backend} the whole machine {row.host}"
    return f"{row.backend} {row.probe} {row.case} {row.variant}"


def change(row: Any) -> str:
    """Say how it has changed, as in `error 1.0e-04 → 3.0e-04`."""
    if row.probe == MACHINE:
        return f"every {TIMES[row.metric]} {_percent(row.ratio)}"
    if row.metric in TIMES:
        unit = "sim_clocks" if row.backend == "sim" else "ns"
        return f"{TIMES[row.metric]} {duration(row.before, unit)} → {duration(row.after, unit)} ({_by_how_much(row)})"
    if row.metric == "work":
        return f"{WORK[row.count]} {row.before:,.0f} → {row.after:,.0f}"
    if row.metric == "error":
        return f"error {row.before:.1e} → {row.after:.1e}"
    if row.metric == "checks":
        return f"no longer checked or measured: {row.before}"
    if row.metric == "output":
        return "output bits"
    return f"{row.before} → {row.after}"


def _by_how_much(row: Any) -> str:
    """Give the two times' change in percent, and then set apart what the machine or the stock beside it did."""
    measured = row.after / row.before
    own = measured / row.machine_ratio
    if pd.notna(row.against):
        against_stock = f"{_percent(measured)}; {_percent(own)} against the stock timed beside it"
        if row.direction == judge.CHANGED:
            return f"{against_stock}, which may be the one that moved"
        return against_stock
    if abs(row.machine_ratio - 1) >= VISIBLE_PART:
        return f"{_percent(measured)}: its own {_percent(own)}, the machine's {_percent(row.machine_ratio)}"
    return _percent(measured)


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+.0%}"
