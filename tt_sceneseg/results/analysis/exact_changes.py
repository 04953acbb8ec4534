"""The changes in what has no noise: status, output bits, error, counted work, and which checks ran."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from tt_sceneseg.results.analysis import judge, open_changes
from tt_sceneseg.results.analysis.history import History, Series
from tt_sceneseg.results.analysis.metrics import (
    CHECKS_AND_COUNTS,
    TIMES,
    UNCHECKED,
    UNTIMED_EMULATION_SINCE,
    WORK,
    Change,
)
from tt_sceneseg.results.analysis.open_changes import Move, Rule, Stretch

MOST_CHANGED = 3  # listed of one series; one that never gives the same bits twice would list every night
MEASURES = CHECKS_AND_COUNTS | {time: time for time in TIMES}  # all that a row can lose, and its column


def find(history: History, alive: Sequence[Series]) -> Iterator[Change]:
    """Yield the open changes of these series."""
    yield from _of_words(history, alive, "status", "status", judge.of_status, history.ran)
    yield from _of_checks(history, alive)
    yield from _of_words(history, alive, "output", "output_hash", judge.of_output, history.ran & history.on_latest_grid)
    yield from _of_work(history, alive)
    yield from _of_error(history, alive)


def _of_words(
    history: History, alive: Sequence[Series], metric: str, column: str, rule: Rule[str], is_judged: np.ndarray
) -> Iterator[Change]:
    """Yield the changes in a column of text, among the rows that are to be judged."""
    codes, distinct = pd.factorize(history.frame[column])
    words = list(distinct)
    is_usable = (codes >= 0) & is_judged
    if len(words) < 2:
        return
    for series in alive:
        rows = series.rows[is_usable[series.rows]]
        stretches = [Stretch(coded.start, words[coded.level]) for coded in open_changes.stretches_of(codes[rows])]
        moves = open_changes.find(stretches, rule, history.accepted_among(rows, series, metric))
        only_changed = [move for move in moves if move.direction == judge.CHANGED]
        worse_or_better = [move for move in moves if move.direction != judge.CHANGED]
        for move in [*worse_or_better, *only_changed[-MOST_CHANGED:]]:
            yield history.change(rows, move, metric)


def _of_error(history: History, alive: Sequence[Series]) -> Iterator[Change]:
    """Yield the changes in the largest error. One that is not finite fails its row, which is a change of status."""
    errors = history.numbers("max_abs_err")
    is_usable = np.isfinite(errors) & history.on_latest_grid
    for series in alive:
        rows = series.rows[is_usable[series.rows]]
        stretches = open_changes.stretches_of(errors[rows])
        for move in open_changes.find(stretches, judge.of_error, history.accepted_among(rows, series, "error")):
            yield history.change(rows, move, "error", ratio=_ratio(move))


def _of_work(history: History, alive: Sequence[Series]) -> Iterator[Change]:
    """Yield at most one change of counted work for each series: the first count that grew, or else one that fell."""
    counts = {name: history.numbers(name) for name in WORK}
    has_floor = history.frame["floor_ns"].notna().to_numpy()
    for series in alive:
        passed_rows = _passed_since_accepted(history, series, "work")
        passed_rows = passed_rows[history.on_latest_grid[passed_rows]]
        changes = []
        for name, values in counts.items():
            rows = passed_rows[~np.isnan(values[passed_rows])]
            if name == "dram_bytes" and len(rows):
                # In a row with no floor these are the probe's own figure, which cannot be set beside a count.
                rows = rows[has_floor[rows] == has_floor[rows[-1]]]
            move = _from_least(values[rows])
            if move:
                changes.append(history.change(rows, move, "work", ratio=_ratio(move), work_count=name))
        if changes:
            yield min(changes, key=lambda change: change.direction != judge.WORSE)


def _from_least(counts: np.ndarray) -> Move | None:
    """Return the rise from the least count so far or, if the last is the least, the fall that first reached it.

    Counts are exact, so the least that a right kernel has needed is the baseline.
    """
    if not len(counts):
        return None
    least = float(counts.min())
    last = float(counts[-1])
    at_least = np.flatnonzero(counts == least)
    if judge.of_count(least, last) == judge.WORSE:
        return Move(int(at_least[-1]) + 1, least, last, judge.WORSE)
    if at_least[0] == 0:
        return None
    before = float(counts[at_least[0] - 1])
    return Move(int(at_least[0]), before, last, judge.of_count(before, last))


def _of_checks(history: History, alive: Sequence[Series]) -> Iterator[Change]:
    """Yield the checks, counts and times that a series' newest passing row lacks, though an earlier one had them.

    All that went missing with the same run is one change.
    """
    is_present = np.stack([history.frame[column].notna().to_numpy() for column in MEASURES.values()], axis=-1)
    is_owed = is_present.copy()
    is_owed[_may_lose_time(history), list(MEASURES).index("time")] = False
    for series in alive:
        rows = _passed_since_accepted(history, series, "checks")
        if not len(rows):
            continue
        owed_by_row = is_owed[rows]
        before = set(compress(MEASURES, owed_by_row.any(axis=0)))
        after = set(compress(MEASURES, is_present[rows[-1]]))
        direction = judge.of_checks(before, after)
        if direction == judge.SAME:
            continue
        for position, names in _by_first_missing(before - after, owed_by_row).items():
            yield history.change(rows, Move(position, ", ".join(names), UNCHECKED, direction), "checks")


def _may_lose_time(history: History) -> np.ndarray:
    """Say which rows have a time that a later release leaves out on purpose: those of older formats on `cpu`."""
    is_older = ~(history.numbers("schema_version") >= UNTIMED_EMULATION_SINCE)
    return is_older & (history.backend == "cpu")


def _by_first_missing(lost: set[str], owed_by_row: np.ndarray) -> dict[int, list[str]]:
    """Group the lost measures by the position of the row after the last that had them."""
    names_by_position: dict[int, list[str]] = {}
    for index, name in enumerate(MEASURES):
        if name in lost:
            last_with_it = int(np.flatnonzero(owed_by_row[:, index])[-1])
            names_by_position.setdefault(last_with_it + 1, []).append(name)
    return names_by_position


def _passed_since_accepted(history: History, series: Series, metric: str) -> np.ndarray:
    rows = history.passed_rows(series)
    return rows[max(history.accepted_among(rows, series, metric), 0) :]


def _ratio(move: Move) -> float | None:
    return move.after / move.before if move.before else None
