"""Steps in noisy series: numbers in, numbers out. Times come as logarithms, so a difference is a ratio."""

import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import bdtrc

MIN_HISTORY = 5  # earlier nights needed before a small step can be told from noise
MIN_STEP = 0.03
MIN_SHIFT = 0.0125  # of the whole machine; less may be the noise of the median itself
LAST_NIGHT_SIGMAS = 3.2  # one test a night
HISTORY_SIGMAS = 4.6  # one test for every place where a step could be
WINDOW = 15  # nights that give a series its usual level
POOLED_NIGHTS = 20  # the weight of the other series' noise in a series' own
HABIT_NIGHTS = 120  # that are searched for a second speed
HABIT_CHANCE = 1e-3  # a spell at that speed is a step once it is less likely than this
T = TypeVar("T")


class Step(NamedTuple):
    at: int  # the first position with the new value
    before: Any
    after: Any


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, ignoring NaN. It is called every night of the history, and `nanmedian` is too slow."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    low, high = (np.take_along_axis(ordered, np.asarray(at)[None], 0)[0] for at in ((count - 1) // 2, count // 2))
    return (low + high) / 2


def _without_steps(offsets: np.ndarray) -> float:
    """The median again, without the series that are far from it. A few that stepped together would pull it along."""
    middle = _median(offsets)
    near = offsets[np.abs(offsets - middle) < MIN_STEP]
    return float(_median(near) if len(near) else middle)


def machine_shift(times: np.ndarray, is_baseline: np.ndarray) -> np.ndarray:
    """For each night of (nights, series), how much slower everything was than usual.

    Only what the stock variants and the kernels have in common counts. So a header that slows every kernel is not
    blamed on the machine, and neither is a ttnn release that speeds up every stock op. A series' usual level moves
    only when the series steps, or it would follow a slow drift of the machine and hide it.
    """
    recent = np.full((WINDOW, times.shape[1]), np.nan)
    filled = np.zeros(times.shape[1], int)
    shifts, usual = np.zeros(len(times)), recent[0].copy()
    for night, row in enumerate(times):
        lately = _median(recent)
        usual = np.where((filled <= WINDOW) | (np.abs(lately - usual) > MIN_STEP), lately, usual)
        offsets = row - usual
        known = ~np.isnan(offsets)
        sides = [offsets[known & side] for side in (is_baseline, ~is_baseline)]
        if all(map(len, sides)) or known.sum() >= 4:
            middles = [float(_median(side)) for side in sides if len(side)]
            overall = _without_steps(offsets[known])
            common = 0.0 if min(middles) * max(middles) <= 0 else min(middles, key=abs)
            shift = overall if abs(overall - common) < MIN_STEP / 2 else common
            shifts[night] = shift if abs(shift) > MIN_SHIFT else 0
        (ran,) = np.nonzero(~np.isnan(row))
        recent[filled[ran] % WINDOW, ran] = row[ran] - shifts[night]
        filled[ran] += 1
    return shifts


def noise(times: np.ndarray) -> np.ndarray:
    """Each series' night-to-night deviation, from differences, which a step barely moves. The last night has no say."""
    own, counts = np.zeros(times.shape[1]), np.zeros(times.shape[1])
    for index, column in enumerate(times.T):
        jumps = np.abs(np.diff(column[~np.isnan(column)][-HABIT_NIGHTS - 1 : -1])) / np.sqrt(2)
        if len(jumps) >= MIN_HISTORY - 1:
            own[index] = np.sqrt(np.mean(np.minimum(jumps, 5 * np.median(jumps)) ** 2))
            counts[index] = len(jumps)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pooled = np.nan_to_num(np.median(own[counts > 0]))
    # A quiet series may only have been lucky so far. A noisy one is believed. Short histories get Student's margin.
    shrunk = np.sqrt((counts * own**2 + POOLED_NIGHTS * pooled**2) / (counts + POOLED_NIGHTS))
    return np.maximum(shrunk, own) * (1 + 30 / np.maximum(counts, 1) ** 2)


def nightly_noise(values: np.ndarray, sigma: float, spreads: np.ndarray) -> np.ndarray:
    """`sigma`, raised on the nights when the series was noisier: by its samples' spread, or by its own jumps."""
    sigmas = np.full(len(values), max(sigma, 1e-6))
    if not np.isnan(spreads).all():
        spreads = np.nan_to_num(spreads)
        lately = np.maximum(spreads, median_filter(spreads, 5, mode="mirror"))
        wider = lately / max(float(np.quantile(spreads, 0.25)), 1e-6)
        sigmas = np.where(wider > 3, np.maximum(sigmas, np.minimum(sigma * wider, 2 * lately)), sigmas)
    if len(values) > WINDOW:
        jumps = median_filter(np.abs(np.diff(values, prepend=values[1])), WINDOW, mode="mirror")
        sigmas = np.where(jumps > 2.5 * sigma, np.maximum(sigmas, 1.5 * jumps), sigmas)
    return sigmas


def levels(values: np.ndarray, sigmas: np.ndarray, earliest: int) -> list[tuple[int, float]]:
    """The series as flat stretches: where each starts, and its level. The first has `earliest` nights or more.

    A lone odd night counts only if it is the first or the last.
    """
    smooth = median_filter(values, 3, mode="nearest" if earliest == 1 else "mirror")
    smooth[-1] = np.clip(values[-1], *sorted(values[-2] + np.array([-3, 3]) * sigmas[-1]))
    starts = _split(smooth, sigmas, earliest)
    recent = slice(max(starts[-1], len(values) - 1 - 2 * WINDOW), -1)
    usual = float(np.median(values[recent]))
    doubt = np.sqrt(sigmas[-1] ** 2 + np.mean(sigmas[recent] ** 2) / len(values[recent]))
    if abs(values[-1] - usual) > max(MIN_STEP, LAST_NIGHT_SIGMAS * doubt):
        start = len(values) - 1
        while start - 1 > starts[-1] and abs(values[start - 1] - values[-1]) < abs(values[start - 1] - usual) / 2:
            start -= 1
        starts.append(start)
    spells = [slice(start, end) for start, end in pairwise([*starts, len(values)])]
    kept = [spell for spell in spells if not _is_habit(values, spell)] or spells
    return [(spell.start, float(np.median(values[spell]))) for spell in kept]


def _is_habit(values: np.ndarray, spell: slice) -> bool:
    """Whether the series has often been at this level for a night or three, so that the spell may be one more."""
    nights = values[max(0, spell.start - HABIT_NIGHTS) : spell.stop + HABIT_NIGHTS]
    level, usual = np.median(values[spell]), np.median(nights)
    if abs(level - usual) < MIN_STEP:
        return False
    there = np.abs(nights - level) < abs(level - usual) / 3
    own = slice(min(spell.start, HABIT_NIGHTS), min(spell.start, HABIT_NIGHTS) + spell.stop - spell.start)
    hits = int(there[own].sum())
    there[own] = False
    lengths = np.diff(np.flatnonzero(np.diff(there, prepend=False, append=False)))[::2]
    visits = lengths[lengths <= 3]
    return len(visits) >= 3 and bdtrc(hits - 1, own.stop - own.start, visits.sum() / len(nights)) > HABIT_CHANCE


def _split(values: np.ndarray, sigmas: np.ndarray, earliest: int) -> list[int]:
    """Binary segmentation: cut where the two sides differ most, for as long as that is too much to be noise."""
    starts, pending = [0], [(0, len(values))]
    while pending:
        low, high = pending.pop()
        left = np.arange(2 if low else earliest, high - low - 1)
        if not len(left):
            continue
        weights = np.maximum(HISTORY_SIGMAS * sigmas[low:high], MIN_STEP / 2) ** -2
        masses, sums = np.cumsum(weights), np.cumsum(weights * (values[low:high] - values[low]))
        before, after = masses[left - 1], masses[-1] - masses[left - 1]
        jumps = np.abs((sums[-1] - sums[left - 1]) / after - sums[left - 1] / before)
        scores = jumps / np.sqrt(1 / before + 1 / after)
        # A small jump may be the trace of a short, large one inside, so it is cut too. `open_steps` ignores the small.
        if scores.max() > 1:
            cut = low + int(left[scores.argmax()])
            starts.append(cut)
            pending += [(low, cut), (cut, high)]
    return sorted(starts)


def open_steps(
    stretches: Sequence[tuple[int, T]],
    same: Callable[[T, T], bool],
    better: Callable[[T, T], bool],
    accepted: int = -1,
    lasting: int = 1,
) -> list[Step]:
    """The steps that have not been undone. The value at position `accepted` is the baseline.

    So is an improvement that held for `lasting` positions: going back from it is a step, and undoes nothing.
    """
    stack: list[tuple[int, T]] = []
    floor = 0  # in the stack: no level under it can be returned to by getting worse
    for start, value in stretches:
        if start <= accepted:
            stack, floor = [], 0
        if len(stack) > 1 and better(stack[-1][1], stack[-2][1]) and start - stack[-1][0] >= lasting:
            floor = len(stack) - 1
        if floor and not same(stack[floor][1], value):
            if not better(stack[floor][1], value):
                floor = 0
            elif all(better(stack[floor][1], earlier) for _, earlier in stack[:floor]):
                stack, floor = stack[floor:], 0
        back = next((depth for depth in reversed(range(floor, len(stack))) if same(stack[depth][1], value)), None)
        if back is None:
            stack.append((start, value))
        else:
            del stack[back + 1 :]
    return [Step(start, before, after) for (_, before), (start, after) in pairwise(stack)]


def spread(samples: np.ndarray) -> np.ndarray:
    """The relative deviation of each row of samples, by their quartiles, so that one stall does not count."""
    low, high = np.log(np.maximum(np.quantile(samples, [0.25, 0.75], axis=-1), 1e-300))
    return (high - low) / 1.349


def from_least(values: np.ndarray) -> Step | None:
    """For exact counts: the rise from the least so far or, if the last is the least, the fall that first reached it."""
    if not len(values) or values.min() == values[0] == values[-1]:
        return None
    (least,) = np.nonzero(values == values.min())
    if values[-1] > values.min():
        return Step(int(least[-1]) + 1, float(values.min()), float(values[-1]))
    return Step(int(least[0]), float(values[least[0] - 1]), float(values[-1]))
