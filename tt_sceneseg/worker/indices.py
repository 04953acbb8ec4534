"""Tells inputs of indices, counts and shifts from those of ordinary numbers, by asking the reference.

An index that is out of range may make a kernel read or write anywhere, so this is settled before any kernel gets one.
An input's values are made larger step by step. That stops at the first sign of trouble, before a count can fill the
host's memory.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np

from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.deviation import parts

OnError = Literal["ignore", "raise"]
Reference = Callable[[Sequence[np.ndarray], OnError], Outputs]

GROWTH = 8  # of the values, from one step to the next
LARGEST_WHOLE_FLOAT = 2**24
LONGEST_SHIFT = 64
# A reference that takes so many times longer than usual, and so many seconds more, loops over a count.
SLOWER, SLOWER_S = 10, 0.05


def find_indices(reference: Reference, arrays: Sequence[np.ndarray], usual_answer: Outputs) -> set[int]:
    """The positions of the inputs whose layer is not known to be defined for other whole numbers."""
    candidates = [index for index, array in enumerate(arrays) if _may_hold_indices(array)]
    if not candidates:
        return set()
    layer = _Layer(reference, arrays, usual_answer)
    undefined = {index for index in candidates if _reorders(index, arrays) or not layer.is_defined_for_any(index)}
    integers = [index for index in candidates if index not in undefined and arrays[index].dtype.kind != "f"]

    # numpy also gives an answer for a shift of 1,000 bits, or a mask that is longer than its row. A kernel need not.
    # Such an input is small, and beyond some size its values make no difference.
    longest = max(LONGEST_SHIFT, *(size for array in (*arrays, *parts(usual_answer)) for size in array.shape))
    bounded = {index for index in integers if arrays[index].max() <= longest and not layer.follows_the_largest(index)}
    if len(bounded) > 1 and bounded == set(integers) and layer.only_compares(integers):
        return undefined
    return undefined | bounded


def _may_hold_indices(array: np.ndarray) -> bool:
    """Floats may, if they are all whole. Pixels that span their type have no other values to take."""
    if not array.size:
        return False
    if array.dtype.kind == "f":
        return bool(np.isfinite(array).all() and (array == np.floor(array)).all())
    return not (array.dtype == np.uint8 and (array.min(), array.max()) == (0, 255))


def _reorders(index: int, arrays: Sequence[np.ndarray]) -> bool:
    """Whether this input is a permutation beside other inputs. A reference that sorts it would take any values."""
    rows = np.atleast_1d(arrays[index])
    return len(arrays) > 1 and bool((np.sort(rows) == np.arange(rows.shape[-1])).all())


def _largest_of(array: np.ndarray) -> int:
    return LARGEST_WHOLE_FLOAT if array.dtype.kind == "f" else int(np.iinfo(array.dtype).max)


class _Layer:
    """A reference, with the usual inputs that are changed one at a time."""

    def __init__(self, reference: Reference, arrays: Sequence[np.ndarray], usual_answer: Outputs) -> None:
        self._reference = reference
        self._arrays = arrays
        self._usual_answer = usual_answer
        self._rng = np.random.default_rng(0)
        self._patience_s = SLOWER_S + SLOWER * self._seconds_for({})

    def is_defined_for_any(self, index: int) -> bool:
        """Whether the reference answers for each size of this input, in the usual shapes and in the usual time."""
        for values in self._ever_larger(index):
            started = time.process_time()
            if self._answer({index: values}) is None:
                return False
            was_slow = time.process_time() - started > self._patience_s
            if was_slow and self._seconds_for({index: values}) > self._patience_s:
                return False
        return self._arrays[index].dtype.kind == "f" or not self._divides_by(index)

    def follows_the_largest(self, index: int) -> bool:
        """Whether the answer depends on this input in the upper half of its type."""
        largest = _largest_of(self._arrays[index])
        first, second = (self._answer({index: self._drawn(index, largest // 2, largest)}) for _ in range(2))
        return first is not None and second is not None and not _are_equal(first, second)

    def only_compares(self, indexes: Sequence[int]) -> bool:
        """Whether the answer stays the usual one when these inputs all grow by the same, as that of `a < b` does."""
        step = min(_largest_of(self._arrays[index]) - int(self._arrays[index].max()) for index in indexes)
        answer = self._answer({index: self._arrays[index].astype(np.int64) + step for index in indexes})
        return answer is not None and _are_equal(answer, self._usual_answer)

    def _ever_larger(self, index: int) -> Iterator[np.ndarray]:
        largest = _largest_of(self._arrays[index])
        high = min(max(int(self._arrays[index].max()), 1), largest - 1)
        while high < largest:
            low = high
            high = min(GROWTH * low, largest)
            yield self._drawn(index, low, high)

    def _drawn(self, index: int, low: int, high: int) -> np.ndarray:
        values = self._rng.integers(low, high, self._arrays[index].shape, endpoint=True)
        values.flat[0] = high
        return values

    def _divides_by(self, index: int) -> bool:
        """Whether zeros are undefined in this input. numpy gives 0 for a whole number over 0, and only sets a flag."""
        zeros = np.zeros_like(self._arrays[index])
        return self._answer({index: zeros}, "raise") is None and self._answer({}, "raise") is not None

    def _seconds_for(self, changed: dict[int, np.ndarray]) -> float:
        started = time.process_time()
        self._answer(changed)
        return time.process_time() - started

    def _answer(self, changed: dict[int, np.ndarray], on_division_by_zero: OnError = "ignore") -> Outputs | None:
        """The answer with some inputs changed. It is None if the reference raises, or gives other shapes."""
        arrays = [changed.get(index, array).astype(array.dtype) for index, array in enumerate(self._arrays)]
        try:
            answer = self._reference(arrays, on_division_by_zero)
        except Exception:
            return None
        return answer if deviation.shapes(answer) == deviation.shapes(self._usual_answer) else None


def _are_equal(left: Outputs, right: Outputs) -> bool:
    return not any(deviation.distance(*pair).any() for pair in zip(parts(left), parts(right), strict=True))
