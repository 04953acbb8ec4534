"""One variant of one case on a backend: what the checks have to work with."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend, Capture
from tt_sceneseg.contract.case import Case, Outputs
from tt_sceneseg.contract.promise import method_of
from tt_sceneseg.cost.work import Work
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Activity, Blame, Finding, Mismatch, plain_text

SKIP = "does not apply"  # what a check returns in place of a verdict
Test = Callable[[int, np.ndarray, np.ndarray], tuple[str, np.ndarray]]  # gives what would be wrong, and where it is


class Trial:
    """Each method that ends in `problem` returns what is wrong, or None."""

    def __init__(self, target: Target, backend: Backend, data: CaseData, variant: str) -> None:
        self.target, self.backend, self.data, self.case, self.variant = target, backend, data, data.case, variant
        declared = self.case.promises()[variant]
        self.promise = declared.on(target)
        self.arrays = [each.array for each in data.inputs]
        self.columns: dict[str, Any] = {}
        self.counted: list[Work] = []  # of its custom programs, once they have run in the inspected build
        self.mismatch: Mismatch | None = None
        self.enter("set-up")
        self.function: Callable[..., Tensor] = getattr(self.case, method_of(variant))(backend, **declared.sweep)
        if not callable(self.function):
            raise ProbeError(f"variant {variant} must return the callable to run, not {type(self.function).__name__}")
        self.tensors = self.upload(self.arrays)

    def enter(self, text: str, blame: Blame = Blame.KERNEL) -> None:
        self.data.progress.enter(Activity(text, blame, self.variant))

    @property
    def reference(self) -> Outputs:
        return self.data.answer("inputs", self.arrays)

    @cached_property
    def output(self) -> Outputs:
        """Of the first call. What an earlier variant left in memory must not pass for it."""
        self.soil()
        return self.download(self.run())

    @cached_property
    def capture(self) -> Capture | None:
        return self.backend.capture(self.rerun)

    def call(self, *tensors: Tensor) -> Tensor:
        with self.data.progress.blaming(Blame.KERNEL):
            return self.function(*tensors)

    def run(self) -> Tensor:
        """On the usual inputs."""
        for tensor, spec in zip(self.tensors, self.data.inputs, strict=True):
            if spec.in_place:
                self.backend.overwrite(tensor, spec.array)
        return self.rerun()

    def rerun(self) -> Tensor:
        """On whatever the inputs now hold. Nothing can be written to them inside a trace."""
        return self.call(*self.tensors)

    def upload(self, arrays: Sequence[np.ndarray], padding: float = 0) -> list[Tensor]:
        return [
            # In bfloat8_b the padding shares an exponent with real values, so junk there would change them.
            self.backend.upload(
                array, spec.dtype, spec.layout, 0 if spec.dtype == "bfloat8_b" else padding, spec.memory
            )
            for array, spec in zip(arrays, self.data.inputs, strict=True)
        ]

    def download(self, result: Tensor) -> Outputs:
        with self.data.progress.blaming(Blame.KERNEL):  # a hung program shows only when its output is read
            arrays = tuple(map(self.backend.download, parts(result)))
        return arrays[0] if len(arrays) == 1 else arrays

    def soil(self) -> None:
        self.backend.soil(4 * sum(each.size for each in parts(self.reference)))

    def limits(self, references: Outputs, gain: float = 1, own_size: bool = False) -> list[float]:
        """The promised error for each output. With `own_size`, it shrinks or grows with the reference."""
        found = []
        for reference, usual in zip(parts(references), map(deviation.magnitude, parts(self.reference)), strict=True):
            size = deviation.magnitude(reference)
            if own_size and size and usual:
                units = [gain * size / usual, gain * size]
            else:
                units = [gain, max(size, gain * usual)]
            promised = zip((self.promise.max_abs_err, self.promise.max_rel_err), units, strict=True)
            found.append(min(each * unit for each, unit in promised if each is not None))
        return found

    def error_problem(
        self,
        output: Outputs,
        reference: Outputs,
        arrays: Sequence[np.ndarray] | None = None,
        limits: Sequence[float] | None = None,
    ) -> str | None:
        """The output is further from this reference than the variant promises."""

        def too_far(index: int, ours: np.ndarray, theirs: np.ndarray) -> tuple[str, np.ndarray]:
            gaps, limit = deviation.distance(ours, theirs), (limits or self.limits(reference))[index]
            return f"error {gaps.max():.3g} is over the limit of {limit:.3g}", np.isinf(gaps) | ~(gaps <= limit)

        return self.problem(too_far, output, reference, arrays)

    def bits_problem(
        self, tensor: Tensor, expected: Outputs = None, arrays: Sequence[np.ndarray] | None = None
    ) -> str | None:
        """The tensor does not have the bits of the first call's output, or of `expected`."""
        return self.problem(
            lambda _, ours, theirs: ("the output's bits changed", deviation.differing(ours, theirs)),
            self.download(tensor),
            self.output if expected is None else expected,
            arrays,
        )

    def trace_problem(
        self, calls: int = 2, arrays: Sequence[np.ndarray] | None = None, expected: Outputs = None
    ) -> str | None:
        """Calls in one trace, replayed into poisoned outputs, do not give the eager bits."""
        in_place = any(spec.in_place for spec in self.data.inputs)  # a second call would start from the first's result
        with self.data.progress.blaming(Blame.KERNEL):
            recorded = self.backend.trace(self.rerun, 1 if in_place else calls)
            try:
                for output in (each for outputs in recorded.outputs for each in parts(outputs)):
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

    def problem(
        self, test: Test | None, outputs: Outputs, expected: Outputs, arrays: Sequence[np.ndarray] | None = None
    ) -> str | None:
        """The first output that has another shape than expected, or in which the test finds bad values."""
        if len(parts(outputs)) != len(parts(expected)):
            return f"the variant returned {len(parts(outputs))} tensors, and reference() {len(parts(expected))}"
        for index, (ours, theirs) in enumerate(zip(parts(outputs), parts(expected), strict=True)):
            problem = None
            if ours.shape != theirs.shape:
                problem = f"the output has shape {ours.shape}, and reference() {theirs.shape}"
            elif test:
                what, bad = test(index, ours, theirs)
                hw = None if index else self.case.output_hw
                problem = f"{what}: {deviation.locate(ours, theirs, bad, hw)}" if bad.any() else None
            if problem:
                self.mismatch = self.mismatch or Mismatch(list(arrays or self.arrays), ours, np.asarray(theirs))
                return f"in output {index}, {problem}" if isinstance(outputs, tuple) else problem
        return None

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
