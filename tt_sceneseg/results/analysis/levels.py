"""Cut a noisy series of times into stretches of nights that each have one level.

Times come as logarithms, so a difference of 0.03 is 3%. `noise` holds the noise of each night.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from tt_sceneseg.results.analysis.noise import median
from tt_sceneseg.results.analysis.open_changes import Stretch

MIN_CHANGE = 0.03  # a time that moved by less is the same
LAST_NIGHT_SIGMAS = 3.2  # for the last night, which is one test a night
HISTORY_SIGMAS = 4.6  # for earlier nights, which are one test for every place where a change could be
ODD_NIGHT_SIGMAS = 3  # how far the last night may be from the one before while the earlier nights are cut
LEVEL_NIGHTS = 30  # at most this many nights give the level that the last night is held to

HABIT_NIGHTS = 120  # on each side of a stretch, that are searched for other visits to its level
LONGEST_VISIT = 3  # nights
MIN_VISITS = 3  # that make a level a second speed
HABIT_CHANCE = 1e-3  # a stay at a second speed is a change once it is less likely than this


class Levels(NamedTuple):
    """What a series' times show."""

    stretches: list[Stretch[float]]
    smallest_change: float  # that the last night could have shown
    ends_at_second_speed: bool  # the last nights are at another level, but at one that the series often visits


def find(times: np.ndarray, noise: np.ndarray, first_nights: int) -> Levels:
    """Find the levels of a series of two nights or more. The first stretch has at least `first_nights` nights.

    A lone odd night is a stretch only if it is the last night, or the first where `first_nights` is 1.
    """
    starts = _cuts(_without_odd_nights(times, noise, first_nights), noise, first_nights)
    level_nights = slice(max(starts[-1], len(times) - 1 - LEVEL_NIGHTS), -1)
    level = median(times[level_nights])
    smallest_change = _smallest_change(noise[-1], noise[level_nights])
    if abs(times[-1] - level) > smallest_change:
        starts.append(_start_of_last_change(times, level, starts[-1]))

    spells = [slice(start, end) for start, end in pairwise([*starts, len(times)])]
    kept = [spell for spell in spells if not _is_habit(times, spell)] or spells
    stretches = [Stretch(spell.start, median(times[spell])) for spell in kept]
    return Levels(stretches, smallest_change, ends_at_second_speed=kept[-1] != spells[-1])


def _without_odd_nights(times: np.ndarray, noise: np.ndarray, first_nights: int) -> np.ndarray:
    """Replace each night by the median of it and its neighbours.

    The last night has one neighbour and a test of its own, so it is only kept near that neighbour.
    """
    smooth = scipy.ndimage.median_filter(times, 3, mode="nearest" if first_nights == 1 else "mirror")
    reach = ODD_NIGHT_SIGMAS * noise[-1]
    smooth[-1] = min(max(times[-1], times[-2] - reach), times[-2] + reach)
    return smooth


def _cuts(times: np.ndarray, noise: np.ndarray, first_nights: int) -> list[int]:
    """Return the first night of each stretch, by binary segmentation: cut in two, and then try each part again."""
    starts = [0]
    parts = [(0, len(times))]
    while parts:
        start, end = parts.pop()
        least_before = first_nights if start == 0 else 2
        nights_before = _best_cut(times[start:end], noise[start:end], least_before)
        if nights_before is not None:
            cut = start + nights_before
            starts.append(cut)
            parts += [(start, cut), (cut, end)]
    return sorted(starts)


def _best_cut(times: np.ndarray, noise: np.ndarray, least_before: int) -> int | None:
    """Return where the means of the two sides differ most, or None if noise can explain that. Two nights follow a cut.

    A difference under MIN_CHANGE may be the trace of a short, large change inside one side, so it is cut too.
    Levels that turn out to be so close are later taken as the same.
    """
    cuts = np.arange(least_before, len(times) - 1)
    if not len(cuts):
        return None
    tolerances = np.maximum(HISTORY_SIGMAS * noise, MIN_CHANGE / 2)
    weights = tolerances**-2  # a noisy night says less about a mean
    running_weight = np.cumsum(weights)
    running_sum = np.cumsum(weights * (times - times[0]))

    weight_before = running_weight[cuts - 1]
    weight_after = running_weight[-1] - weight_before
    mean_before = running_sum[cuts - 1] / weight_before
    mean_after = (running_sum[-1] - running_sum[cuts - 1]) / weight_after

    tolerated = np.sqrt(1 / weight_before + 1 / weight_after)
    excess = np.abs(mean_after - mean_before) / tolerated
    if excess.max() <= 1:
        return None
    return int(cuts[excess.argmax()])


def _smallest_change(last_noise: float, noise_of_level: np.ndarray) -> float:
    """Return how far the last night must be from its level. Both that night and the level are uncertain."""
    variance_of_level = np.mean(noise_of_level**2) / len(noise_of_level)
    return max(MIN_CHANGE, LAST_NIGHT_SIGMAS * float(np.sqrt(last_noise**2 + variance_of_level)))


def _start_of_last_change(times: np.ndarray, old_level: float, old_start: int) -> int:
    """Return the first night of the change that the last night shows.

    The nights just before it belong to the change while they are twice as near to it as to the old level.
    """
    start = len(times) - 1
    while start - 1 > old_start:
        earlier = times[start - 1]
        if abs(earlier - times[-1]) >= abs(earlier - old_level) / 2:
            break
        start -= 1
    return start


def _is_habit(times: np.ndarray, spell: slice) -> bool:
    """Say whether the series has often been at this spell's level for a night or three, so that this may be chance."""
    first = max(0, spell.start - HABIT_NIGHTS)
    around = times[first : spell.stop + HABIT_NIGHTS]
    level = median(times[spell])
    distance = abs(level - median(around))
    if distance < MIN_CHANGE:
        return False

    at_level = np.abs(around - level) < distance / 3
    own_nights = slice(spell.start - first, spell.stop - first)
    own_hits = int(at_level[own_nights].sum())
    at_level[own_nights] = False
    stays = _lengths_of_true_runs(at_level)
    visits = stays[stays <= LONGEST_VISIT]
    if len(visits) < MIN_VISITS:
        return False

    chance_a_night = visits.sum() / len(around)
    nights = spell.stop - spell.start
    chance_of_so_many = scipy.special.bdtrc(own_hits - 1, nights, chance_a_night)  # the binomial tail
    return bool(chance_of_so_many > HABIT_CHANCE)


def _lengths_of_true_runs(flags: np.ndarray) -> np.ndarray:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[1::2] - edges[::2]
