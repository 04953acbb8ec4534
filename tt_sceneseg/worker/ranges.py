"""Holds a variant to its promise at every magnitude of its inputs' types. This is a part of the check `edges`.

A value is wrong if it is over a limit that follows its size, while the yardstick keeps the promise at that magnitude,
and while no error in the inputs as small as the promised one explains it. docs/checks.md gives the reasons.
"""

from collections.abc import Sequence

import numpy as np

from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.worker import deviation, number_types
from tt_sceneseg.worker.bands import Band, bands_of
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.in_float32 import InFloat32, reference_in_float32
from tt_sceneseg.worker.number_types import SMALLEST_NORMAL
from tt_sceneseg.worker.trial import BadValues, Trial
from tt_sceneseg.worker.yardsticks import ROUNDING, Yardstick, errors_of

SLACK = 2  # times the promise, since a value's place in its binade changes its rounding error by this much
FLUSHED_TERMS = 2**12  # of a sum; each that is below the smallest normal number may be lost
FLUSHED_PARTS = 8  # of one product on a device, whose matrix unit multiplies in several passes
NUDGES = 32  # tries at explaining an error by one in the inputs
LARGEST_NUDGE = 0.5
DRAWS = 3  # of a band, in all of which a layer that sums must be wrong; one overflow may be bad luck in the order


def problem_in_any_band(trial: Trial, yardstick: Yardstick) -> str | None:
    """Say what is wrong on the first band that the variant fails."""
    for band in bands_of(trial):
        trial.enter(f"edges, on {band.name}")
        if problem := _problem_on(trial, yardstick, band):
            return f"on {band.name}, {problem}"
    return None


def _problem_on(trial: Trial, yardstick: Yardstick, band: Band) -> str | None:
    for draw in range(DRAWS):
        arrays = band.arrays(draw)
        reference = trial.data.answer_if_defined(f"{band.name} (draw {draw + 1})", arrays)
        if reference is None or not _is_worth_a_call(trial, reference):
            return None
        output = trial.output_for(arrays)
        if problem := trial.shape_problem(output, reference, arrays):
            return problem
        pairs = enumerate(zip(parts(output), parts(reference), strict=True))
        judged = [_Judged(trial, band, arrays, index, *pair) for index, pair in pairs]
        _excuse(trial, yardstick, arrays, judged)
        wrong = [part for part in judged if part.is_wrong.any()]
        if not wrong:
            return None
        if not all(part.sums_floats for part in wrong):
            break
    problem = trial.problem(lambda index, *_: judged[index].bad_values(), output, reference, arrays)
    return f"which {yardstick.name} copes with, {problem}"


def _is_worth_a_call(trial: Trial, reference: Outputs) -> bool:
    """Whether the answer has the usual shapes, and a value that the output can hold."""
    outputs = parts(trial.output)
    if deviation.shapes(reference) != deviation.shapes(outputs):
        return False
    pairs = zip(parts(reference), outputs, strict=True)
    return any(number_types.is_held(part, output.dtype).any() for part, output in pairs)


def _excuse(trial: Trial, yardstick: Yardstick, arrays: Sequence[np.ndarray], judged: Sequence["_Judged"]) -> None:
    """Take back from the wrong values those that the yardstick fails too, and those that a nudge explains."""
    if not any(part.is_wrong.any() for part in judged):
        return
    outputs = parts(yardstick.stocks_output(arrays)) if yardstick.is_stock else _in_float32(trial, arrays, judged)
    if len(outputs) != len(judged):
        outputs = (None,) * len(judged)
    for part, output in zip(judged, outputs, strict=True):
        part.excuse_where_failed_by(output)
        part.excuse_by_nudges()


def _in_float32(trial: Trial, arrays: Sequence[np.ndarray], judged: Sequence["_Judged"]) -> Sequence[np.ndarray | None]:
    """What the reference gives in float32. An output is None if nothing says that any float32 algorithm copes."""
    try:
        answers = reference_in_float32(trial.case, arrays)
    except Exception:  # it was not written for that
        return ()
    floats = [array for array in arrays if array.dtype.kind == "f"]
    sizes = [size for size in map(deviation.magnitude, floats) if size] or [1.0]
    terms = max(array.size for array in arrays)
    largest = float(np.finfo(np.float32).max)
    squares_fit = max(sizes) ** 2 * terms < largest and min(sizes) ** 2 > SMALLEST_NORMAL * FLUSHED_TERMS**4

    outputs: list[np.ndarray | None] = []
    for part, answer in zip(judged, answers, strict=False):
        sums_fit = max(*sizes, deviation.magnitude(part.reference)) * terms < largest  # in whatever order
        is_known = sums_fit and (isinstance(answer, InFloat32) or squares_fit)
        outputs.append(np.asarray(answer) if is_known or not part.sums_floats else None)
    return outputs


class _Judged:
    """One output on one band, with its values in one row.

    They are judged in groups. An elementwise output has one for each binade of the inputs, and any other is one group.
    """

    def __init__(
        self,
        trial: Trial,
        band: Band,
        arrays: Sequence[np.ndarray],
        index: int,
        output: np.ndarray,
        reference: np.ndarray,
    ) -> None:
        self._trial = trial
        self._band = band
        self._arrays = arrays
        self._index = index
        self._dtype = output.dtype
        self._is_elementwise = band.elementwise[index]
        self._is_whole = number_types.is_whole(output.dtype)
        self.sums_floats = not (self._is_elementwise or self._is_whole)
        self.reference = reference

        self._is_held = number_types.is_held(reference, output.dtype).ravel()
        self._binades = band.binade_of_each(reference.size) if self._is_elementwise else np.array(band.binades)
        self._starts = np.unique(self._binades, return_index=True)[1] if self._is_elementwise else np.array([0])
        self._promised = self._promised_errors()
        self._limits = self._promised if self._is_whole else SLACK * self._promised
        self._errors = self._errors_of(output)
        self.is_wrong = self._errors > self._limits
        if self.sums_floats and number_types.is_beyond(reference, output.dtype).any():
            self.is_wrong &= np.isfinite(output).ravel()  # where whole sums overflow, so may a part of any other

    def excuse_where_failed_by(self, yardsticks_output: np.ndarray | None) -> None:
        """Excuse each group in which the yardstick breaks the promise, and the groups on either side of it."""
        if yardsticks_output is None:
            self.is_wrong[:] = False
            return
        has_failed = np.logical_or.reduceat(self._errors_of(yardsticks_output) > self._promised, self._starts)
        is_near_a_failure = np.convolve(has_failed, np.ones(3, bool))[1:-1]
        self.is_wrong &= ~self._for_each_value(is_near_a_failure)

    def excuse_by_nudges(self) -> None:
        """Excuse each error that is no larger than what inputs, off by the promised fraction, do to the answer."""
        data = self._trial.data
        floats = [
            index for index, spec in enumerate(data.inputs) if spec.dtype in ROUNDING and index not in data.indices
        ]
        nudge = self._nudge()
        rng = np.random.default_rng(0)
        for _ in range(NUDGES if floats and nudge else 0):
            if not self.is_wrong.any():
                return
            nudged = list(self._arrays)
            for index in floats:
                nudged[index] = number_types.scaled(nudged[index], 1 + rng.uniform(-nudge, nudge, nudged[index].shape))
            try:
                answer = parts(data.reference(nudged))[self._index]
                moved = np.where(self._is_held, deviation.distance(answer, self.reference).ravel(), 0)
            except Exception:  # the layer is not defined so near to these inputs
                self.is_wrong[:] = False
                return
            self.is_wrong &= self._errors > (moved.max() if self.sums_floats else moved)

    def bad_values(self) -> BadValues:
        worst = int(np.where(self.is_wrong, self._errors, -1).argmax())
        what = f"error {self._errors[worst]:.3g} is over the limit of {self._limits[worst]:.3g}"
        if self._is_elementwise:
            values = (deviation.written(self._arrays[index].flat[worst]) for index in self._band.inputs)
            what += f" at the input {' and '.join(values)}"
        return BadValues(what, self.is_wrong)

    def _errors_of(self, output: np.ndarray) -> np.ndarray:
        return np.where(self._is_held, errors_of(self._trial, self._index, output, self.reference).ravel(), 0)

    def _promised_errors(self) -> np.ndarray:
        """The promise for each value, shrunk or grown to the range of its group.

        In an elementwise output it grows only with the value itself, so a huge one hides no error in its neighbours.
        Near the usual inputs it does not shrink, since there the variant has promised no more than its limit.
        """
        trial = self._trial
        usual_size = trial.usual_size(self._index, self._dtype)
        magnitudes = np.where(self._is_held, np.abs(self.reference).ravel(), 0)
        sizes = self._for_each_value(np.maximum.reduceat(magnitudes, self._starts))
        is_near_usual = self._band.is_near_usual(self._binades)
        if self._is_elementwise:
            sizes = np.minimum(sizes, np.maximum(magnitudes, usual_size))
        else:
            is_near_usual = np.asarray(is_near_usual.any())
        sizes = np.where(is_near_usual, np.maximum(sizes, usual_size), sizes)

        flushed = 0.0
        if self.sums_floats:
            flushed = SMALLEST_NORMAL * FLUSHED_TERMS
        elif trial.target.on_device and not self._is_whole:
            flushed = SMALLEST_NORMAL * FLUSHED_PARTS
        return np.maximum(trial.limit_at(self._index, self._dtype, sizes), np.full(len(sizes), flushed))

    def _nudge(self) -> float:
        """By what fraction the inputs may be off. A float that is rounded to a whole number may always tip."""
        usual_size = self._trial.usual_size(self._index, self._dtype) or 1
        promised = float(self._trial.limit_at(self._index, self._dtype, usual_size)) / usual_size
        if self._is_whole:
            return ROUNDING["float32"]
        return min(SLACK * promised, LARGEST_NUDGE)

    def _for_each_value(self, of_groups: np.ndarray) -> np.ndarray:
        return np.repeat(of_groups, np.diff(self._starts, append=self.reference.size))
