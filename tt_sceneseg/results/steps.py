"""Steps in noisy series: numbers in, numbers out. Times come as logarithms, so a difference is a ratio."""

import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MIN_HISTORY = 5  # earlier nights needed before a time is judged
MIN_STEP = 0.03
LAST_NIGHT_SIGMAS = 3.2  # one test a night
HISTORY_SIGMAS = 4.6  # one test for every place where a step could be
WINDOW = 15  # nights that give a series its usual level
POOLED_NIGHTS = 20  # the weight of the other series' noise in a series' own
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


def machine_shift(times: np.ndarray, is_baseline: np.ndarray) -> np.ndarray:
    """For each night of (nights, series), how much slower everything was than usual.

    Only what the stock variants and the kernels have in common counts. So a header that slows every kernel is not
    blamed on the machine, and neither is a ttnn release that speeds up every stock op.
    """
    recent = np.full((WINDOW, times.shape[1]), np.nan)
    filled = np.zeros(times.shape[1], int)
    shifts = np.zeros(len(times))
    for night, row in enumerate(times):
        offsets = row - _median(recent)
        known = ~np.isnan(offsets)
        sides = [offsets[known & side] for side in (is_baseline, ~is_baseline)]
        if all(map(len, sides)) or known.sum() >= 4:
            middles = [float(_median(side)) for side in sides if len(side)]
            overall = float(_median(offsets[known]))
            common = 0.0 if min(middles) * max(middles) <= 0 else min(middles, key=abs)
            shift = overall if abs(overall - common) < MIN_STEP / 2 else common
            shifts[night] = shift if abs(shift) > MIN_STEP / 2 else 0  # or its own noise would add up to a drift
        (ran,) = np.nonzero(~np.isnan(row))
        recent[filled[ran] % WINDOW, ran] = row[ran] - shifts[night]
        filled[ran] += 1
    return shifts


def noise(times: np.ndarray) -> np.ndarray:
    """Each series' night-to-night deviation, from differences, which a step barely moves. The last night has no say."""
    own, counts = np.zeros(times.shape[1]), np.zeros(times.shape[1])
    for index, column in enumerate(times.T):
        jumps = np.abs(np.diff(column[~np.isnan(column)][-121:-1])) / np.sqrt(2)
        if len(jumps) >= MIN_HISTORY - 1:
            own[index] = np.sqrt(np.mean(np.minimum(jumps, 5 * np.median(jumps)) ** 2))
            counts[index] = len(jumps)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pooled = np.nan_to_num(np.median(own[counts > 0]))
    # A quiet series may only have been lucky so far. A noisy one is believed. Short histories get Student's margin.
    shrunk = np.sqrt((counts * own**2 + POOLED_NIGHTS * pooled**2) / (counts + POOLED_NIGHTS))
    return np.maximum(shrunk, own) * (1 + 30 / np.maximum(counts, 1) ** 2)


def levels(values: np.ndarray, sigma: float) -> list[tuple[int, float]]:
    """The series as flat stretches: where each starts, and its level. A lone odd night counts only if last."""
    smooth = np.median(sliding_window_view(np.pad(values, 1, "reflect"), 3), axis=1)
    smooth[-1] = np.clip(values[-1], *sorted(values[-2] + np.array([-3, 3]) * sigma))
    starts = _split(smooth, sigma)
    history = values[starts[-1] : -1][-2 * WINDOW :]
    if len(history) and len(values) > MIN_HISTORY:
        usual = float(np.median(history))
        if abs(values[-1] - usual) > max(MIN_STEP, LAST_NIGHT_SIGMAS * sigma * np.sqrt(1 + 1 / len(history))):
            start = len(values) - 1
            while (
                start - 1 > max(starts[-1], MIN_HISTORY - 1)
                and abs(values[start - 1] - values[-1]) < abs(values[start - 1] - usual) / 2
            ):
                start -= 1
            starts.append(start)
    return [
        (start, float(np.median(values[start:end])))
        for start, end in zip(starts, [*starts[1:], len(values)], strict=True)
    ]


def _split(values: np.ndarray, sigma: float) -> list[int]:
    """Binary segmentation: cut where the two sides differ most, for as long as that is too much to be noise."""
    starts, pending = [0], [(0, len(values))]
    while pending:
        low, high = pending.pop()
        size = high - low
        left = np.arange(max(2, MIN_HISTORY - low), size - 1)
        if not len(left):
            continue
        sums = np.cumsum(values[low:high] - values[low])
        jumps = np.abs((sums[-1] - sums[left - 1]) / (size - left) - sums[left - 1] / left)
        scores = jumps / np.sqrt(1 / left + 1 / (size - left))
        best = int(scores.argmax())
        # A small jump may be the trace of a short, large one inside, so it is cut too. `open_steps` ignores the small.
        if scores[best] > max(HISTORY_SIGMAS * sigma, MIN_STEP / 2):
            cut = low + int(left[best])
            starts.append(cut)
            pending += [(low, cut), (cut, high)]
    return sorted(starts)


def open_steps(stretches: Sequence[tuple[int, T]], same: Callable[[T, T], bool], accepted: int = -1) -> list[Step]:
    """The steps that have not been undone. The value at position `accepted` is the baseline."""
    stack: list[tuple[int, T]] = []
    for start, value in stretches:
        if start <= accepted:
            stack.clear()
        back = next((depth for depth in reversed(range(len(stack))) if same(stack[depth][1], value)), None)
        if back is None:
            stack.append((start, value))
        else:
            del stack[back + 1 :]
    return [Step(start, before, after) for (_, before), (start, after) in pairwise(stack)]


def from_least(values: np.ndarray) -> Step | None:
    """For exact counts: the rise from the least so far or, if the last is the least, the fall that first reached it."""
    if not len(values) or values.min() == values[0] == values[-1]:
        return None
    (least,) = np.nonzero(values == values.min())
    if values[-1] > values.min():
        return Step(int(least[-1]) + 1, float(values.min()), float(values[-1]))
    return Step(int(least[0]), float(values[least[0] - 1]), float(values[-1]))
