"""One variant of one case on a backend: what the checks have to work with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend, Capture
from tt_sceneseg.backends.host_calls import HostBackend
from tt_sceneseg.backends.soil import unwritten
from tt_sceneseg.backends.torch_soil import SoilingNewTensors
from tt_sceneseg.contract.case import Case, Outputs
from tt_sceneseg.contract.promise import BASELINES, method_of
from tt_sceneseg.cost.work import Work
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.program.leftovers import Leaving, Leftovers, left_before_each_launch
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import deviation, number_types
from tt_sceneseg.worker.case_data import USUAL, CaseData
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Activity, Blame, Finding, Mismatch, plain_text

SKIP = "does not apply"  # what a check returns in place of a verdict
NEVER_WRITTEN = "never written"
FLOAT32_BYTES = 4


class BadValues(NamedTuple):
    """The values of an output that fail a test."""

    what: str  # is wrong with them, if there are any
    where: np.ndarray


Arrays = Sequence[np.ndarray]
Test = Callable[[int, np.ndarray, np.ndarray], BadValues]  # takes an output's index, the output, and what was expected


class Trial:
    """A variant that is set up, with its inputs on the backend.

    A method with `problem` in its name returns what is wrong, or None.
    """

    def __init__(
        self, target: Target, backend: Backend, data: CaseData, variant: str, stock_is_broken: bool = False
    ) -> None:
        self.target = target
        self.backend = HostBackend(target.ticks_per_unit) if data.case.on_host else backend
        self.data = data
        self.case = data.case
        self.variant = variant
        self.can_run_stock = "stock" in self.case.promises() and not stock_is_broken
        declared = self.case.promises()[variant]
        self.promise = declared.on(target)
        self.arrays = list(data.arrays)
        self.columns: dict[str, Any] = {}
        self.counted: list[Work] = []  # of its custom programs, once they have run in the inspected build
        self.timelines = b""  # of those programs
        self.mismatch: Mismatch | None = None  # the data of the first problem
        self.output_types: list[str] = []  # as the backend names them, once the first call is made
        self.first_leaving = Leaving()  # how the first call met the blank state
        self._usual_sizes: dict[tuple[int, np.dtype], float] = {}

        self.enter("set-up")
        set_up = getattr(self.case, method_of(variant))
        self.function: Callable[..., Tensor] = set_up(backend, **declared.sweep)
        if not callable(self.function):
            raise ProbeError(f"variant {variant} must return the callable to run, not {type(self.function).__name__}")
        self.tensors = self.upload(self.arrays)

    @property
    def is_baseline(self) -> bool:
        return method_of(self.variant) in BASELINES

    @property
    def updates_in_place(self) -> bool:
        return any(spec.in_place for spec in self.data.inputs)

    @property
    def has_block_floats(self) -> bool:
        """Whether an input or an output is bfloat8_b, whose neighbouring values have one exponent in common."""
        return "bfloat8_b" in (*self.output_types, *(spec.dtype for spec in self.data.inputs))

    def enter(self, text: str, blame: Blame = Blame.KERNEL) -> None:
        """Announce what is about to be done with this variant."""
        self.data.announcer.enter(Activity(text, blame, self.variant))

    def blaming(self, blame: Blame, text: str | None = None) -> AbstractContextManager[None]:
        return self.data.announcer.blaming(blame, text)

    def add_note(self, text: str) -> None:
        self.columns["note"] = "; ".join(filter(None, [self.columns.get("note"), text]))

    @property
    def reference(self) -> Outputs:
        """The right answer to the usual inputs."""
        return self.data.answer(USUAL, self.arrays)

    @cached_property
    def output(self) -> Outputs:
        """What the first call returned. What an earlier variant left in memory or in the cores must not help it."""
        with self.on_soiled_memory(), self.meeting(Leftovers.BLANK) as self.first_leaving:
            result = self.run()
        self.output_types = [self.backend.dtype_of(tensor) for tensor in parts(result)]
        return self.download(result)

    @cached_property
    def capture(self) -> Capture | None:
        """The programs that one call launches. It is None on the CPU."""
        return self.backend.capture(self.rerun)

    def call(self, *tensors: Tensor) -> Tensor:
        with self.blaming(Blame.KERNEL):
            return self.function(*tensors)

    def run(self) -> Tensor:
        """Call it on the usual inputs."""
        for tensor, spec in zip(self.tensors, self.data.inputs, strict=True):
            if spec.in_place:
                self.backend.overwrite(tensor, spec.array)
        return self.rerun()

    def rerun(self) -> Tensor:
        """Call it on whatever the inputs now hold. Nothing can be written to them inside a trace."""
        return self.call(*self.tensors)

    def output_for(self, arrays: Arrays) -> Outputs:
        """Call it on these arrays, in new buffers."""
        return self.download(self.call(*self.upload(arrays)))

    def upload(self, arrays: Arrays, padding: float = 0) -> list[Tensor]:
        """Put these arrays on the backend, in the forms of the case's inputs."""
        tensors = []
        for array, spec in zip(arrays, self.data.inputs, strict=True):
            # In bfloat8_b the padding has its exponent in common with real values, so junk there would change them.
            fill = 0 if spec.dtype == "bfloat8_b" else padding
            tensors.append(self.backend.upload(array, spec.dtype, spec.layout, fill, spec.memory))
        return tensors

    def download(self, result: Tensor) -> Outputs:
        with self.blaming(Blame.KERNEL):  # a hung program shows only when its output is read
            arrays = tuple(map(self.backend.download, parts(result)))
        return arrays[0] if len(arrays) == 1 else arrays

    def soil(self) -> None:
        """Leave NaN in the free memory that the next output is likely to get."""
        self.backend.soil(FLOAT32_BYTES * sum(part.size for part in parts(self.reference)))

    @contextmanager
    def on_soiled_memory(self) -> Iterator[None]:
        """Have the tensors that are allocated inside start out soiled."""
        self.soil()
        with nullcontext() if self.backend.on_device else SoilingNewTensors():
            yield

    def meeting(self, leftovers: Leftovers) -> AbstractContextManager[Leaving]:
        """Have each compute kernel that is launched inside find this state in its cores."""
        return left_before_each_launch(leftovers) if self.backend.on_device else nullcontext(Leaving())

    def limit(self, index: int, dtype: np.dtype, reference: np.ndarray, gain: float = 1) -> float:
        """The promised error of an output of this type, on inputs that are `gain` times the usual size.

        `gain` always loosens a limit, since an input that is so many times larger has rounding errors to match.
        """
        size = number_types.range_within(reference, dtype)
        return float(self._tighter_promise(dtype, gain, max(size, gain * self.usual_size(index, dtype))))

    def limit_at(self, index: int, dtype: np.dtype, size: Any, gain: float = 1) -> Any:
        """The promised error, shrunk or grown to an output of this size, or to each of an array of sizes.

        A limit on whole numbers never shrinks, and an absolute one does not grow either.
        """
        usual_size = self.usual_size(index, dtype)
        if number_types.is_whole(dtype) or not usual_size:
            return self._tighter_promise(dtype, gain, np.maximum(size, gain * usual_size))
        size = np.where(size > 0, size, usual_size)
        return self._tighter_promise(dtype, gain * size / usual_size, gain * size)

    def usual_size(self, index: int, dtype: np.dtype) -> float:
        """The range of an output on the usual inputs."""
        if (index, dtype) not in self._usual_sizes:
            self._usual_sizes[index, dtype] = number_types.range_within(parts(self.reference)[index], dtype)
        return self._usual_sizes[index, dtype]

    def _tighter_promise(self, dtype: np.dtype, absolute_unit: Any, relative_unit: Any) -> Any:
        """Each of the two promises is a number of units, and the units follow the input's size."""
        if self.promise.exact_integers and number_types.is_whole(dtype):
            return 0.0
        limit = np.inf
        if self.promise.max_abs_err is not None:
            limit = np.minimum(limit, self.promise.max_abs_err * absolute_unit)
        if self.promise.max_rel_err is not None:
            limit = np.minimum(limit, self.promise.max_rel_err * relative_unit)
        return limit

    def shape_problem(self, output: Outputs, reference: Outputs, arrays: Arrays | None = None) -> str | None:
        """The outputs do not have the number and the shapes of the reference's."""
        return self.problem(None, output, reference, arrays)

    def error_problem(self, output: Outputs, reference: Outputs, arrays: Arrays | None = None) -> str | None:
        """The output is further from this reference than the variant promises."""

        def too_far(index: int, part: np.ndarray, expected: np.ndarray) -> BadValues:
            gaps = deviation.distance(part, number_types.overflowing_as(part, expected))
            limit = self.limit(index, part.dtype, expected)
            is_within = (gaps <= limit) & ~np.isinf(gaps)
            return BadValues(f"error {gaps.max():.3g} is over the limit of {limit:.3g}", ~is_within)

        return self.problem(too_far, output, reference, arrays)

    def bits_problem(self, tensor: Tensor, expected: Outputs = None, arrays: Arrays | None = None) -> str | None:
        """The tensor does not have the bits of the first call's output, or of `expected`."""

        def other_bits(_index: int, part: np.ndarray, wanted: np.ndarray) -> BadValues:
            return BadValues("the output's bits changed", deviation.differing(part, wanted))

        output = self.download(tensor)
        return self.problem(other_bits, output, self.output if expected is None else expected, arrays)

    def trace_problem(self, calls: int = 2, arrays: Arrays | None = None, expected: Outputs = None) -> str | None:
        """Calls in one trace, replayed into soiled outputs, do not give the bits of a plain call."""
        if self.updates_in_place:
            calls = 1  # a second call would start from the first's result
        with self.blaming(Blame.KERNEL):
            recorded = self.backend.trace(self.rerun, calls)
            try:
                self.prepare_replay(recorded.outputs, arrays)
                recorded.replay()
                problems = [self.bits_problem(result, expected, arrays) for result in recorded.outputs]
            finally:
                recorded.release()
            self._overwrite_inputs(self.arrays)
        return next(filter(None, problems), None)

    def unwritten_problem(self) -> str | None:
        """A call leaves a part of its output as it found it.

        This also sees an output that lies outside the soiled free memory: one in L1, or one that the variant keeps.
        """

        def still_soiled(_index: int, part: np.ndarray, reference: np.ndarray) -> BadValues:
            return BadValues(NEVER_WRITTEN, unwritten(part) & (part != reference))

        with self.meeting(Leftovers.BLANK):  # as the first call did
            self.prepare_replay([self.run()])  # the next call gets the same buffers
            result = self.run()
        return self.problem(still_soiled, self.download(result), self.reference)

    def prepare_replay(self, results: Sequence[Tensor], arrays: Arrays | None = None) -> None:
        """Soil what some calls returned, and write these arrays, or else the usual ones, into the inputs."""
        for result in results:
            for tensor in parts(result):
                self.backend.soil_tensor(tensor)
        self._overwrite_inputs(arrays or self.arrays)  # second, since an output may lie in an input

    def _overwrite_inputs(self, arrays: Arrays) -> None:
        for tensor, array in zip(self.tensors, arrays, strict=True):
            self.backend.overwrite(tensor, array)

    def problem(
        self, test: Test | None, outputs: Outputs, expected: Outputs, arrays: Arrays | None = None
    ) -> str | None:
        """Describe the first output that has another shape than expected, or in which the test finds bad values.

        `arrays` are the inputs that gave the outputs, if not the usual ones. They are kept as evidence.
        """
        if len(parts(outputs)) != len(parts(expected)):
            return f"the variant returned {len(parts(outputs))} tensors, and reference() {len(parts(expected))}"
        for index, (part, wanted) in enumerate(zip(parts(outputs), parts(expected), strict=True)):
            if problem := self._problem_in_part(test, index, part, wanted):
                self.mismatch = self.mismatch or Mismatch(list(arrays or self.arrays), part, np.asarray(wanted))
                return f"in output {index}, {problem}" if isinstance(outputs, tuple) else problem
        return None

    def _problem_in_part(self, test: Test | None, index: int, part: np.ndarray, wanted: np.ndarray) -> str | None:
        if part.shape != wanted.shape:
            return f"the output has shape {part.shape}, and reference() {wanted.shape}"
        if test is None:
            return None
        bad = test(index, part, wanted)
        if not bad.where.any():
            return None
        hw = self.case.output_hw if index == 0 else None
        never_written = bad.where.reshape(part.shape) & unwritten(part)
        if never_written.any():
            bad = BadValues(f"{deviation.name_part(never_written)} was {NEVER_WRITTEN}", never_written)
        return f"{bad.what}: {deviation.locate(part, wanted, bad.where, hw)}"

    def problem_of(self, case: Case) -> str | None:
        """What accuracy and its own checks find in the same variant of another case."""
        with self.blaming(Blame.KERNEL):
            other = Trial(self.target, self.backend, CaseData(self.data.context, case), self.variant)
            problem = other.error_problem(other.output, other.reference)
            if not problem:
                own_problems = (finding.problem for finding in other.own_findings())
                problem = next(filter(None, own_problems), None)
        if problem:
            self.mismatch = other.mismatch
        return problem

    def own_findings(self) -> Iterator[Finding]:
        """Run the probe's own checks."""
        for name, verdict in self.case.checks(self):
            yield Finding(plain_text(name), _problem_in(verdict), own=True)


def _problem_in(verdict: Any) -> str | None:
    """What a probe's verdict says is wrong. Only None and True pass."""
    if isinstance(verdict, np.generic | np.ndarray | torch.Tensor) and verdict.ndim == 0:
        verdict = verdict.item()
    if verdict is None or verdict is True:
        return None
    if verdict is False or isinstance(verdict, str):
        return plain_text(verdict or "the probe's check failed, and gave no reason")
    raise ProbeError(f"checks() must give None, True, False or what is wrong as text, not {type(verdict).__name__}")
