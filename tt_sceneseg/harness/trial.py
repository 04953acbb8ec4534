"""One variant of one case on a backend: what the checks have to work with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tt_sceneseg.backends.base import Backend, Capture, Tensor
from tt_sceneseg.harness import compare
from tt_sceneseg.probes.case import Case, Context, Input
from tt_sceneseg.tt.layers import bf16_terms


class Subject:
    """A case with what its variants share: the inputs, and the reference's answers to them."""

    def __init__(self, context: Context, case: Case) -> None:
        self.context, self.case = context, case
        self._answers: dict[str, np.ndarray] = {}
        self.inputs = self._draw("inputs")

    def _draw(self, stream: str) -> list[Input]:
        drawn = self.case.inputs(self.context.rng(self.case.id, stream))
        if isinstance(drawn, np.ndarray | Input):
            drawn = [drawn]
        return [_as_stored(each if isinstance(each, Input) else Input(each)) for each in drawn]

    @cached_property
    def new_arrays(self) -> list[np.ndarray]:
        """Other data of the same kind. An input that does not come from the generator is turned back to front."""
        pairs = zip(self.inputs, self._draw("new inputs"), strict=True)
        return [np.flip(old.array).copy() if np.array_equal(old.array, new.array) else new.array for old, new in pairs]

    def stored(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [_as_stored(replace(spec, array=array)).array for spec, array in zip(self.inputs, arrays, strict=True)]

    def answer(self, name: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
        if name not in self._answers:
            self._answers[name] = np.asarray(self.case.reference(*(array.copy() for array in arrays)), np.float64)
        return self._answers[name]


def _as_stored(given: Input) -> Input:
    """The values that the device will hold, so that the reference sees the same."""
    array = bf16_terms(given.array, 1)[0] if given.dtype == "bfloat16" else np.asarray(given.array, given.dtype)
    return replace(given, array=array)


@dataclass
class Witness:
    """The data on which a check failed."""

    arrays: Sequence[np.ndarray]
    output: np.ndarray
    expected: np.ndarray


class Trial:
    """For a probe's own checks: `variant`, `backend`, `call`, `arrays`, `tensors`, `output` and `reference`."""

    def __init__(self, backend: Backend, subject: Subject, variant: str) -> None:
        self.backend, self.subject, self.case, self.variant = backend, subject, subject.case, variant
        self.promise = self.case.promises()[variant]
        self.arrays = [each.array for each in subject.inputs]
        self.call: Callable[..., Tensor] = getattr(self.case, variant)(backend)
        if not callable(self.call):
            raise TypeError(f"variant {variant} must return the callable to run, not {type(self.call).__name__}")
        self.tensors = self.upload(self.arrays)
        self.columns: dict[str, Any] = {}
        self.witness: Witness | None = None

    @property
    def reference(self) -> np.ndarray:
        return self.subject.answer("inputs", self.arrays)

    @cached_property
    def output(self) -> np.ndarray:
        """Of the first call. What an earlier variant left in memory must not pass for it."""
        self.backend.soil(4 * self.reference.size)
        return self.backend.download(self.run())

    @cached_property
    def capture(self) -> Capture | None:
        return self.backend.capture(self.run)

    def run(self) -> Tensor:
        return self.call(*self.tensors)

    def upload(self, arrays: Sequence[np.ndarray], padding: float = 0) -> list[Tensor]:
        pairs = zip(arrays, self.subject.inputs, strict=True)
        return [self.backend.upload(array, spec.dtype, spec.layout, padding) for array, spec in pairs]

    def error_problem(
        self, output: np.ndarray, reference: np.ndarray, arrays: Sequence[np.ndarray] | None = None, gain: float = 1
    ) -> str | None:
        """What is wrong, if the output is further from this reference than the variant promises."""
        if output.shape != reference.shape:
            return f"the output has shape {output.shape}, and reference() {reference.shape}"
        scale = max(np.abs(reference).max(), gain * np.abs(self.reference).max())
        limits = [(self.promise.max_abs_err, gain), (self.promise.max_rel_err, scale)]
        side = "device" if self.backend.on_device else "cpu"
        limit = min(
            (each[side] if isinstance(each, Mapping) else each) * unit for each, unit in limits if each is not None
        )
        gaps = compare.distance(output, reference)
        return self.problem(
            f"error {gaps.max():.3g} is over the limit of {limit:.3g}", ~(gaps <= limit), output, reference, arrays
        )

    def bits_problem(
        self, tensor: Tensor, expected: np.ndarray | None = None, arrays: Sequence[np.ndarray] | None = None
    ) -> str | None:
        """What is wrong, if the tensor does not have the bits of the first call's output, or of `expected`."""
        output, expected = self.backend.download(tensor), self.output if expected is None else expected
        return self.problem("the output's bits changed", compare.differing(output, expected), output, expected, arrays)

    def problem(
        self,
        what: str,
        bad: np.ndarray,
        output: np.ndarray,
        expected: np.ndarray,
        arrays: Sequence[np.ndarray] | None = None,
    ) -> str | None:
        if not bad.any():
            return None
        self.witness = self.witness or Witness(arrays or self.arrays, output, expected)
        return f"{what}: {compare.locate(output, expected, bad, self.case.output_hw)}"
