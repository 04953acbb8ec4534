"""What can be had on an edge input. A variant is only blamed for what `stock`, or else float32, copes with."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.worker import deviation, number_types
from tt_sceneseg.worker.case_data import USUAL
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Blame
from tt_sceneseg.worker.trial import Trial

DRAWS = 8  # of the inputs' rounding errors; the worst counts
# How far an input of each type may be off. A float32 kernel rounds at each addition of a long sum, so it gets four
# last bits' worth.
ROUNDING = {"float32": 2.0**-21, "bfloat16": 2.0**-8, "bfloat8_b": 2.0**-7}
MATRIX_ROUNDING = 2.0**-10  # the matrix unit keeps 11 bits of an operand


class Yardstick:
    """Stock, if on the usual input it is as exact as the variant promises. Otherwise float32 arithmetic.

    Nothing is run until it is asked, which is only when the variant is over a limit.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    @property
    def name(self) -> str:
        return "stock" if self.is_stock else "float32"

    @property
    def is_stock(self) -> bool:
        return self._stock is not None

    def stocks_output(self, arrays: Sequence[np.ndarray]) -> Outputs:
        assert self._stock
        announcer = self._trial.data.announcer
        activity = announcer.activity
        self._stock.enter(activity.text)
        output = self._stock.output_for(arrays)
        announcer.enter(activity)
        return output

    def largest_errors(self, name: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Its largest error in each output, on the inputs of this name."""
        trial = self._trial
        if self.is_stock:
            return _largest_errors(trial, self.stocks_output(arrays), trial.data.answer(name, arrays))

        # If operands of 11 bits are enough to keep the promise, the variant may be using the matrix unit, which keeps
        # no more. The yardstick then gets such operands too, or it would ask for more than the variant has promised.
        least_rounding = 0.0
        if trial.target.on_device and self._meets_promise(
            self._float32_errors(USUAL, trial.arrays, MATRIX_ROUNDING, 1)
        ):
            least_rounding = MATRIX_ROUNDING
        return self._float32_errors(name, arrays, least_rounding, DRAWS)

    @cached_property
    def _stock(self) -> Trial | None:
        trial = self._trial
        if not trial.can_run_stock:
            return None
        activity = trial.data.announcer.activity
        stock = Trial(trial.target, trial.backend, trial.data, "stock")
        errors = _largest_errors(trial, stock.output, trial.reference)
        stock.tensors.clear()  # they may lie in L1, which the variant needs
        trial.data.announcer.enter(activity)
        return stock if self._meets_promise(errors) else None

    def _meets_promise(self, errors: np.ndarray) -> bool:
        """Whether these errors on the usual input are within the variant's limit."""
        trial = self._trial
        pairs = enumerate(zip(parts(trial.output), parts(trial.reference), strict=True))
        limits = [trial.limit(index, output.dtype, reference) for index, (output, reference) in pairs]
        return bool((errors <= limits).all())

    def _float32_errors(self, name: str, arrays: Sequence[np.ndarray], least_rounding: float, draws: int) -> np.ndarray:
        """The largest error of each output in so many draws. It is computed once for all of the case's variants."""
        trial = self._trial
        known = trial.data.float32_errors
        key = (name, least_rounding, tuple(trial.output_types))
        if key not in known:
            reference = trial.data.answer(name, arrays)
            answers = (self._as_float32_gives(name, arrays, least_rounding, draw) for draw in range(draws))
            known[key] = np.max([_largest_errors(trial, answer, reference) for answer in answers], axis=0)
        return known[key]

    def _as_float32_gives(self, name: str, arrays: Sequence[np.ndarray], least_rounding: float, draw: int) -> Outputs:
        """What a sound float32 algorithm may return: the rounded answer to inputs that are off in their last bit."""
        data = self._trial.data
        rng = np.random.default_rng(draw)
        nudged = list(arrays)
        for index, (array, spec) in enumerate(zip(arrays, data.inputs, strict=True)):
            if spec.dtype in ROUNDING and index not in data.indices:
                last_bit = max(ROUNDING[spec.dtype], least_rounding)
                nudged[index] = number_types.scaled(array, 1 + last_bit * rng.choice([-1, 1], array.shape))
        with self._trial.blaming(Blame.PROBE, f"reference() near {name}, for the edges"):
            answers = parts(data.reference(nudged))
        pairs = zip(answers, parts(self._trial.output), strict=True)
        return tuple(answer if number_types.is_whole(like.dtype) else _rounded(answer) for answer, like in pairs)


def _rounded(answer: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.where(np.abs(answer) < number_types.SMALLEST_NORMAL, 0, answer).astype(np.float32)


def errors_of(trial: Trial, index: int, output: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The errors in an output, or in a yardstick's, but for those that the type of the variant's output forces."""
    if output.shape != reference.shape:
        return np.full(reference.shape, np.inf)
    dtype = parts(trial.output)[index].dtype
    errors = number_types.avoidable_errors(output, reference, dtype, trial.output_types[index])
    return np.where(_overflows(trial, reference, dtype), 0, errors)


def _largest_errors(trial: Trial, outputs: Outputs, references: Outputs) -> np.ndarray:
    """A yardstick's largest error in each output. Its rounding counts, since the variant gets a multiple of this."""
    errors = np.full(len(parts(references)), np.inf)
    for index, (output, reference) in enumerate(zip(parts(outputs), parts(references), strict=False)):
        if output.shape == reference.shape:
            gaps = deviation.distance(output, number_types.overflowing_as(output, reference)).reshape(output.shape)
            overflows = _overflows(trial, reference, parts(trial.output)[index].dtype)
            errors[index] = np.where(overflows, 0, gaps).max(initial=0)
    return errors


def _overflows(trial: Trial, reference: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Find the answers that an output cannot hold. In a block format, such a one takes its row with it."""
    is_beyond = number_types.is_beyond(reference, dtype)
    if trial.has_block_floats:
        return np.asarray(is_beyond.any(-1, keepdims=True))
    return is_beyond
