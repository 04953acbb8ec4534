"""Inputs that between them reach every magnitude of their types.

A binade is the numbers from one power of two to the next. A band is some binades in a row, which are tried in one call.
Within an input the magnitudes rise from its first value to its last, so that each row's values are of a kind.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.number_types import SIGNIFICANT_BITS
from tt_sceneseg.worker.trial import Trial

FLOAT_BINADES = range(-126, 128)
VALUES_PER_BINADE = 16  # of an elementwise layer, which needs no more calls than give it these
# The other layers get as many calls as these allow.
MOST_CALLS = 64
MOST_SIMULATED_CALLS = 8
VALUES_IN_ALL_CALLS = 2**20
PAST_FLOAT32 = 3 * 2**23  # from 2^24 on, float32 lacks every other whole number
NEAR = 12  # binades either side of an input's usual size, as far as the edges `small` and `large` go


@dataclass(frozen=True)
class Band:
    """Some magnitudes for some of a case's inputs. The other inputs stay as they usually are."""

    data: CaseData
    inputs: tuple[int, ...]  # their positions
    binades: range
    elementwise: tuple[bool, ...]  # for each output: each of its values follows only the inputs' values in its place
    negated: bool = False

    @property
    def name(self) -> str:
        sign = "negated " if self.negated else ""
        return f"{sign}{_name_of(self.data, self.inputs)} from 2^{self.binades.start} to 2^{self.binades.stop}"

    def binade_of_each(self, size: int) -> np.ndarray:
        """The exponent for each value of an input of this size."""
        return (self.binades.start + np.arange(size) * len(self.binades) // size).astype(np.int32)

    def is_near_usual(self, binades: np.ndarray) -> np.ndarray:
        """Say of each binade whether it is near the usual size of one of the inputs."""
        usual = [math.frexp(deviation.magnitude(self.data.arrays[index]))[1] for index in self.inputs]
        return np.any([np.abs(binades - exponent) <= NEAR for exponent in usual], axis=0)

    def arrays(self, draw: int) -> list[np.ndarray]:
        """Draw all of the case's inputs."""
        rng = self.data.context.rng(self.data.case.id, self.name, str(draw))
        arrays = list(self.data.arrays)
        for index in self.inputs:
            arrays[index] = self._drawn(index, rng).reshape(arrays[index].shape)
        return self.data.stored(arrays)

    def _drawn(self, index: int, rng: np.random.Generator) -> np.ndarray:
        usual = self.data.arrays[index]
        binades = self.binade_of_each(usual.size)
        fractions = _fractions(binades, rng)
        signs = self._signs(index, rng)
        if usual.dtype.kind == "f":
            steps = 2 ** (SIGNIFICANT_BITS[self.data.inputs[index].dtype] - 1)  # in a binade
            return signs * np.ldexp(1 + np.floor(fractions * steps) / steps, binades)
        magnitudes = np.floor(np.ldexp(1 + fractions, binades)).astype(np.int64)
        return np.where(signs < 0, -magnitudes - 1, signs * magnitudes)  # a signed type goes one further down than up

    def _signs(self, index: int, rng: np.random.Generator) -> np.ndarray:
        """An elementwise layer gets both signs in each binade. Any other keeps the usual signs, and its zeros."""
        usual = self.data.arrays[index].ravel()
        if not all(self.elementwise):
            signs = (usual > 0).astype(np.int8) - (usual < 0)
            return -signs if self.negated else signs
        if usual.dtype.kind == "u":
            return np.ones(usual.size, np.int8)
        if index == self.inputs[0]:
            return 1 - 2 * (np.arange(usual.size) & 1)
        return rng.choice([-1, 1], usual.size)


@dataclass(frozen=True)
class Raised(Band):
    """The usual whole numbers with one amount added. They are then large, and still differ only in their last bits."""

    amount: int = 0

    @property
    def name(self) -> str:
        return f"{_name_of(self.data, self.inputs)} raised by {self.amount}"

    def _drawn(self, index: int, rng: np.random.Generator) -> np.ndarray:
        return self.data.arrays[index].astype(np.int64) + self.amount


def bands_of(trial: Trial) -> Iterator[Band]:
    """The bands of a case: for its inputs of one kind together, and then for each of them alone."""
    data = trial.data
    groups = list(_groups(data))
    values = sum(array.size for array in (*data.arrays, *parts(trial.reference)))
    most_calls = MOST_SIMULATED_CALLS if trial.target.simulated else MOST_CALLS
    for inputs in groups:
        usual = [data.arrays[index] for index in inputs]
        binades = _binades_of(usual[0].dtype)
        elementwise = _elementwise_outputs(trial, inputs)
        if all(elementwise):
            calls = min(math.ceil(len(binades) * VALUES_PER_BINADE / usual[0].size), most_calls)
        else:
            calls = min(VALUES_IN_ALL_CALLS // values, most_calls if len(groups) == 1 else 2 * most_calls) // len(
                groups
            )
            calls = max(calls, 2 if inputs is groups[0] else 0)
        for band in _split(binades, calls):
            yield Band(data, inputs, band, elementwise)
            if not all(elementwise) and all(map(_lacks_a_sign, usual)):
                yield Band(data, inputs, band, elementwise, negated=True)
        if usual[0].dtype.kind != "f":
            yield from _raised(data, inputs, binades, elementwise)


def _groups(data: CaseData) -> Iterator[tuple[int, ...]]:
    """Together, inputs overflow a sum. Alone, each can be huge while their product still has an answer."""
    by_type: dict[np.dtype, list[int]] = {}
    for index in data.scalable:
        array = data.arrays[index]
        are_pixels = array.dtype == np.uint8 and array.max(initial=0) >= 128  # the other edges have their ends
        if array.size and not are_pixels:
            by_type.setdefault(array.dtype, []).append(index)
    for inputs in by_type.values():
        yield tuple(inputs)
        if len(inputs) > 1:
            yield from ((index,) for index in inputs)


def _binades_of(dtype: np.dtype) -> range:
    return FLOAT_BINADES if dtype.kind == "f" else range(int(np.iinfo(dtype).max).bit_length())


def _split(binades: range, calls: int) -> list[range]:
    ends = np.linspace(binades.start, binades.stop, min(calls, len(binades)) + 1).round().astype(int)
    return [range(start, stop) for start, stop in pairwise(ends)]


def _lacks_a_sign(array: np.ndarray) -> bool:
    return array.dtype.kind != "u" and not (array.min() < 0 < array.max())


def _raised(data: CaseData, inputs: tuple[int, ...], binades: range, elementwise: tuple[bool, ...]) -> Iterator[Band]:
    """Move whole numbers to just past what float32 holds, and to the top of their type."""
    room = 2**binades.stop - 1 - max(int(data.arrays[index].max()) for index in inputs)
    for amount in sorted({min(PAST_FLOAT32, room), room} - {0}):
        binade = amount.bit_length() - 1
        yield Raised(data, inputs, range(binade, binade + 1), elementwise, amount=amount)


def _elementwise_outputs(trial: Trial, inputs: Sequence[int]) -> tuple[bool, ...]:
    """Change half of these inputs' values, and see of each output whether only its values in those places change."""
    data = trial.data
    references = parts(trial.reference)
    size = data.arrays[inputs[0]].size
    may_be = [reference.size == size and not trial.has_block_floats for reference in references]
    if not any(may_be) or any(data.arrays[index].size != size for index in inputs):
        return (False,) * len(references)

    is_changed = np.random.default_rng(0).random(size) < 0.5
    arrays = list(data.arrays)
    for index in inputs:
        usual = arrays[index]
        arrays[index] = np.where(is_changed.reshape(usual.shape), data.new_arrays[index], usual)
    answer = data.answer_if_defined(f"half new {_name_of(data, inputs)}", arrays)
    if answer is None:
        return (False,) * len(references)
    return tuple(
        may and new.shape == old.shape and not deviation.distance(new, old).ravel()[~is_changed].any()
        for may, new, old in zip(may_be, parts(answer), references, strict=True)
    )


def _fractions(binades: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where in its binade each value lies, from 0 to just under 1. The first two and the last two are at its ends."""
    fractions = rng.random(len(binades))
    _, starts, counts = np.unique(binades, return_index=True, return_counts=True)
    has_room = counts >= VALUES_PER_BINADE // 2
    for offset in (0, 1):
        fractions[starts[has_room] + offset] = 0
        fractions[(starts + counts)[has_room] - 1 - offset] = 1
    fractions[0], fractions[-1] = 0, 1
    return np.minimum(fractions, 1 - 2.0**-40)


def _name_of(data: CaseData, inputs: Sequence[int]) -> str:
    if len(inputs) == len(data.inputs):
        return "inputs"
    numbers = " and ".join(map(str, inputs))
    return f"input {numbers}" if len(inputs) == 1 else f"inputs {numbers}"
