"""Says which setting of a sweep is the best, if that can be told. Everything that names a best setting asks here.

A card ranks by measured time. A simulator's clocks leave out what the Tensix units do, so there the estimate ranks.
A host's time says nothing about a card, so on `cpu` nothing does.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tt_sceneseg.cost.timing import LAUNCH_NS
from tt_sceneseg.results.analysis import judge, time_ratio
from tt_sceneseg.results.analysis.levels import MIN_CHANGE
from tt_sceneseg.results.analysis.time_ratio import Row

RESOLVED_FRACTION = 0.1  # of the slower setting's kernel time; the estimate cannot resolve a smaller lead
RANKED_BY = {"card": "time", "sim": "estimated_ns"}  # the column, by backend


class Sweep(NamedTuple):
    """The settings of one method in one case."""

    settings: list[Row]
    contenders: list[Row]  # those that may be the best: they passed or are yet to run, and no other is clearly faster

    @property
    def best(self) -> Row | None:
        """The setting that is known to be the fastest right one. One that was run alone has beaten nothing."""
        if len(self.contenders) != 1 or len(self.settings) == 1:
            return None
        (contender,) = self.contenders
        return contender if figure_of(contender) else None


def sweeps_in(rows: Iterable[Row]) -> list[Sweep]:
    """Find the sweeps among one run's rows, which have None for a null."""
    settings_by_sweep = defaultdict(list)
    for row in rows:
        method, bracket, _ = row["variant"].partition("[")
        if bracket:
            settings_by_sweep[row["probe"], row["case"], method].append(row)
    return [Sweep(settings, _contenders(settings)) for settings in settings_by_sweep.values()]


def with_best_settings(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Fill the column `best_setting` of one run's rows. It stays null for settings that cannot be told apart."""
    is_best: dict[int, bool | None] = {}  # by the id() of a row
    for sweep in sweeps_in(rows):
        is_best |= dict.fromkeys(map(id, sweep.settings), False)
        is_best |= dict.fromkeys(map(id, sweep.contenders), True if sweep.best else None)
    return [{**row, "best_setting": is_best.get(id(row))} for row in rows]


def figure_of(row: Row) -> float | None:
    """Return the nanoseconds by which a setting is ranked, or None if it has none or has not passed."""
    column = RANKED_BY.get(row["backend"])
    return row[column] if column and row["status"] == "passed" else None


def estimate_resolves(faster_ns: float, slower_ns: float, slower_programs: int) -> bool:
    """Say whether one estimate leads another by enough to be believed."""
    return slower_ns - faster_ns > RESOLVED_FRACTION * (slower_ns - slower_programs * LAUNCH_NS)


def _contenders(settings: Sequence[Row]) -> list[Row]:
    candidates = [row for row in settings if row["status"] in ("passed", "not_run")]
    ranked = [row for row in candidates if figure_of(row)]
    if not ranked:
        return candidates
    leader = min(ranked, key=lambda row: figure_of(row) or 0)
    return [row for row in candidates if not (figure_of(row) and _is_clearly_slower(row, leader, len(ranked)))]


def _is_clearly_slower(row: Row, leader: Row, row_count: int) -> bool:
    if row is leader:
        return False
    if row["backend"] == "sim":
        return estimate_resolves(leader["estimated_ns"], row["estimated_ns"], row["programs"] or 1)
    ratio = time_ratio.of_samples(leader, row, row_count, drift=0)  # they were timed in alternation
    return judge.of_time(ratio.low, ratio.high, MIN_CHANGE) == judge.WORSE
