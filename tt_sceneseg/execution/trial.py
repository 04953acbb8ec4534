"""One variant of one case on a backend: what the checks have to work with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend, Capture, Tensor
from tt_sceneseg.contract.case import Case, Context, Input
from tt_sceneseg.errors import ProbeError
from tt_sceneseg.execution import compare
from tt_sceneseg.execution.messages import Blame, Finding, Mismatch, Stage, plain_text
from tt_sceneseg.execution.progress import Progress
from tt_sceneseg.target import Target


class CaseData:
    """A case with what its variants share: the inputs, and the reference's answers to them."""

    def __init__(self, context: Context, case: Case, progress: Progress | None = None) -> None:
        self.context, self.case, self.progress = context, case, progress or Progress()
        self._answers: dict[str, np.ndarray] = {}
        self.inputs = self._draw("inputs")

    def _draw(self, stream: str) -> list[Input]:
        with self.progress.blaming(Blame.PROBE, "inputs()"):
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
            with self.progress.blaming(Blame.PROBE, "reference()"), np.errstate(all="ignore"):
                answer = np.asarray(self.case.reference(*(array.copy() for array in arrays)), np.float64)
                if name == "inputs" and not np.isfinite(answer).any():
                    raise ProbeError("reference() returned no finite value, so it would prove nothing")
            self._answers[name] = answer
        return self._answers[name]


def _as_stored(given: Input) -> Input:
    """The values that the device will hold, so that the reference sees the same."""
    if given.dtype == "bfloat16":
        return replace(given, array=torch.from_numpy(np.array(given.array, np.float32)).bfloat16().float().numpy())
    return replace(given, array=np.asarray(given.array, given.dtype))


class Trial:
    """Each method that ends in `problem` returns what is wrong, or None."""

    def __init__(self, target: Target, backend: Backend, data: CaseData, variant: str) -> None:
        self.target, self.backend, self.data, self.case, self.variant = target, backend, data, data.case, variant
        self.promise = self.case.promises()[variant].on(target)
        self.arrays = [each.array for each in data.inputs]
        self.columns: dict[str, Any] = {}
        self.mismatch: Mismatch | None = None
        self.enter("set-up")
        self.function: Callable[..., Tensor] = getattr(self.case, variant)(backend)
        if not callable(self.function):
            raise ProbeError(f"variant {variant} must return the callable to run, not {type(self.function).__name__}")
        self.tensors = self.upload(self.arrays)

    def enter(self, text: str, blame: Blame = Blame.KERNEL) -> None:
        self.data.progress.enter(Stage(text, blame, self.variant))

    @property
    def reference(self) -> np.ndarray:
        return self.data.answer("inputs", self.arrays)

    @cached_property
    def output(self) -> np.ndarray:
        """Of the first call. What an earlier variant left in memory must not pass for it."""
        self.backend.soil(4 * self.reference.size)
        return self.backend.download(self.run())

    @cached_property
    def capture(self) -> Capture | None:
        return self.backend.capture(self.run)

    def call(self, *tensors: Tensor) -> Tensor:
        with self.data.progress.blaming(Blame.KERNEL):
            return self.function(*tensors)

    def run(self) -> Tensor:
        return self.call(*self.tensors)

    def upload(self, arrays: Sequence[np.ndarray], padding: float = 0) -> list[Tensor]:
        pairs = zip(arrays, self.data.inputs, strict=True)
        return [self.backend.upload(array, spec.dtype, spec.layout, padding) for array, spec in pairs]

    def error_problem(
        self, output: np.ndarray, reference: np.ndarray, arrays: Sequence[np.ndarray] | None = None, gain: float = 1
    ) -> str | None:
        """The output is further from this reference than the variant promises."""
        if problem := self.shape_problem(output, reference, arrays):
            return problem
        scale = max(compare.magnitude(reference), gain * compare.magnitude(self.reference))
        limits = [(self.promise.max_abs_err, gain), (self.promise.max_rel_err, scale)]
        limit = min(promised * unit for promised, unit in limits if promised is not None)
        gaps = compare.distance(output, reference)
        bad = np.isinf(gaps) | ~(gaps <= limit)
        return self.problem(f"error {gaps.max():.3g} is over the limit of {limit:.3g}", bad, output, reference, arrays)

    def bits_problem(
        self, tensor: Tensor, expected: np.ndarray | None = None, arrays: Sequence[np.ndarray] | None = None
    ) -> str | None:
        """The tensor does not have the bits of the first call's output, or of `expected`."""
        with self.data.progress.blaming(Blame.KERNEL):  # a hung program shows only when its output is read
            output, expected = self.backend.download(tensor), self.output if expected is None else expected
        if problem := self.shape_problem(output, expected, arrays):
            return problem
        return self.problem("the output's bits changed", compare.differing(output, expected), output, expected, arrays)

    def trace_problem(
        self, calls: int = 2, arrays: Sequence[np.ndarray] | None = None, expected: np.ndarray | None = None
    ) -> str | None:
        """Calls in one trace, replayed into poisoned outputs, do not give the eager bits."""
        with self.data.progress.blaming(Blame.KERNEL):
            recorded = self.backend.trace(self.run, calls)
            try:
                for output in recorded.outputs:
                    self.backend.overwrite(output, np.full(tuple(output.shape), np.nan, np.float32))
                self._overwrite_inputs(arrays or self.arrays)
                recorded.replay()
                problems = [self.bits_problem(output, expected, arrays) for output in recorded.outputs]
            finally:
                recorded.release()
            self._overwrite_inputs(self.arrays)
        return next(filter(None, problems), None)

    def _overwrite_inputs(self, arrays: Sequence[np.ndarray]) -> None:
        for tensor, array in zip(self.tensors, arrays, strict=True):
            self.backend.overwrite(tensor, array)

    def shape_problem(
        self, output: np.ndarray, expected: np.ndarray, arrays: Sequence[np.ndarray] | None = None
    ) -> str | None:
        if output.shape == expected.shape:
            return None
        self.mismatch = self.mismatch or Mismatch(list(arrays or self.arrays), output, expected)
        return f"the output has shape {output.shape}, and reference() {expected.shape}"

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
        self.mismatch = self.mismatch or Mismatch(list(arrays or self.arrays), output, np.asarray(expected))
        return f"{what}: {compare.locate(output, expected, bad, self.case.output_hw)}"

    def problem_of(self, case: Case) -> str | None:
        with self.data.progress.blaming(Blame.KERNEL):
            other = Trial(self.target, self.backend, CaseData(self.data.context, case), self.variant)
            problem = other.error_problem(other.output, other.reference)
            problem = problem or next(filter(None, (finding.problem for finding in other.own_findings())), None)
        self.mismatch = other.mismatch if problem else self.mismatch
        return problem

    def own_findings(self) -> Iterator[Finding]:
        for name, verdict in self.case.checks(self):
            yield Finding(plain_text(name), _problem_in(verdict), own=True)


def _problem_in(verdict: Any) -> str | None:
    """Only None and True pass."""
    if isinstance(verdict, np.generic | np.ndarray | torch.Tensor) and verdict.ndim == 0:
        verdict = verdict.item()
    if verdict is None or verdict is True:
        return None
    if verdict is False or isinstance(verdict, str):
        return plain_text(verdict or "the probe's check failed, and gave no reason")
    raise ProbeError(f"checks() must give None, True, False or what is wrong as text, not {type(verdict).__name__}")
