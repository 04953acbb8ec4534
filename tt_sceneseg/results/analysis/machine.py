"""How much slower or faster than usual the whole machine was on each night.

Times come as logarithms, so a shift of 0.2 means that everything took about 20% longer.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tt_sceneseg.results.analysis.levels import MIN_CHANGE
from tt_sceneseg.results.analysis.noise import median

MIN_SHIFT = 0.0125  # less may be the noise of the median itself
USUAL_NIGHTS = 15  # that give a series its usual level
RECENT_NIGHTS = 5  # that say how the machine has lately been
MIN_OF_ONE_KIND = 4  # series that are needed to tell a shift when they are all baselines, or none is


class Night(NamedTuple):
    """The series that one run timed, by their numbers, and their times."""

    series: np.ndarray
    times: np.ndarray


def shifts(nights: Iterable[Night], is_baseline: np.ndarray) -> np.ndarray:
    """Return the machine's shift on each night. `is_baseline` says which series are of stock ops."""
    usual = _UsualLevels(len(is_baseline))
    shift_by_night: list[float] = []
    for night in nights:
        offsets = night.times - usual.of(night.series)
        is_known = ~np.isnan(offsets)
        shift = _shift(offsets[is_known], is_baseline[night.series[is_known]], _lately(shift_by_night))
        usual.add(night.series, night.times - shift)
        shift_by_night.append(shift)
    return np.array(shift_by_night)


def _lately(shift_by_night: list[float]) -> float:
    """Return the shift that is expected next. A faster machine is believed at once, or it could hide slower kernels."""
    if not shift_by_night:
        return 0.0
    return min(median(np.array(shift_by_night[-RECENT_NIGHTS:])), shift_by_night[-1])


def _shift(offsets: np.ndarray, is_baseline: np.ndarray, lately: float) -> float:
    """Return one night's shift, given how far each series was from its usual level, and the expected shift.

    Only what the baselines and the kernels have in common counts. So a header that slows every kernel is not blamed
    on the machine, and neither is a ttnn release that speeds up every stock op.
    """
    kinds = [kind for kind in (offsets[is_baseline], offsets[~is_baseline]) if len(kind)]
    if len(kinds) < 2 and len(offsets) < MIN_OF_ONE_KIND:  # there are none if every series is new
        return lately
    in_common = lately + _in_common([median(kind) - lately for kind in kinds])
    overall = _median_of_unchanged(offsets)
    # The median of all series is the more exact of the two, as long as they agree.
    shift = overall if abs(overall - in_common) < MIN_CHANGE / 2 else in_common
    return shift if abs(shift) > MIN_SHIFT else 0.0


def _in_common(moves: list[float]) -> float:
    """Return the smallest of these moves, or 0 unless they all go the same way."""
    if min(moves) > 0:
        return min(moves)
    if max(moves) < 0:
        return max(moves)
    return 0.0


def _median_of_unchanged(offsets: np.ndarray) -> float:
    """Return the median without the series that are far from it. A few that changed together would pull it along."""
    middle = median(offsets)
    near = offsets[np.abs(offsets - middle) < MIN_CHANGE]
    return median(near) if len(near) else middle


class _UsualLevels:
    """The level of each series on a machine that runs as usual.

    Once a level is settled, it moves only when its series changes. Otherwise it would follow a slow drift of the
    machine, and hide it.
    """

    def __init__(self, series_count: int) -> None:
        self._levels = np.full(series_count, np.nan)
        self._recent = np.full((series_count, USUAL_NIGHTS), np.nan)  # a ring of the latest times of each series
        self._counts = np.zeros(series_count, int)

    def of(self, series: np.ndarray) -> np.ndarray:
        """Return the levels of these series, with NaN for a new one."""
        return self._levels[series]

    def add(self, series: np.ndarray, times: np.ndarray) -> None:
        """Take in one night's times, from which the machine's shift has been taken out."""
        self._recent[series, self._counts[series] % USUAL_NIGHTS] = times
        self._counts[series] += 1
        lately = self._recent_medians(series)
        is_settling = self._counts[series] <= USUAL_NIGHTS
        has_changed = np.abs(lately - self._levels[series]) > MIN_CHANGE
        moves = is_settling | has_changed
        self._levels[series[moves]] = lately[moves]

    def _recent_medians(self, series: np.ndarray) -> np.ndarray:
        """Return each series' median. This runs for every night of the history, and `np.nanmedian` is too slow."""
        ordered = np.sort(self._recent[series], axis=1)  # NaN comes last
        counts = np.minimum(self._counts[series], USUAL_NIGHTS)
        rows = np.arange(len(series))
        return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
