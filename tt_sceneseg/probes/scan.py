"""Checks the graph rewrites on drawn shapes and graphs. `--scan N` runs it with the run's seed.

Its sizes are drawn and shrunk like those of any probe's scan. Each rewrite is a case with a history of its own.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.contract.sizes import Draw
from tt_sceneseg.graph.phases import POLICIES, Liveness
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.probes import Case, Context, Size
from tt_sceneseg.probes.conv_taps import Taps
from tt_sceneseg.probes.geglu import Geglu
from tt_sceneseg.probes.group_norm import GroupNorm
from tt_sceneseg.probes.layout import CONVERSIONS, CONVERSIONS_LEFT, Layout
from tt_sceneseg.probes.rewriting import RewriteCase
from tt_sceneseg.worker.scans import ScanFunction, case_near, drawn_cases
from tt_sceneseg.worker.shrinking import shrunk

EXAMPLES = 30  # for each rewrite, unless `--scan` gives a number
MAX_ELEMENTS = 10**6  # for a larger input, only the structure of the rewritten graph is checked
MAX_OPERATIONS = 10  # in a random graph
MAX_BATCH = 3

# Every value of a random graph is a cube, so that any two fit together however they were permuted.
RANK = 4
SIDE = 4
CUBE = (SIDE,) * RANK

Choice = TypeVar("Choice")


def cases(context: Context) -> Iterator[Case]:
    yield Scan(context, "conv_taps", _convolution)
    yield Scan(context, "group_norm", _group_norm)
    yield Scan(context, "geglu", _geglu)
    yield Scan(context, "layout", _layout)
    yield Scan(context, "graphs", _graph)


def _convolution(context: Context, size: Size) -> Taps:
    return Taps(
        context,
        size=size("window", 1, 3),
        stride=size("stride", 1, 2),
        padding=size("padding", 0, 2),
        dilation=size("dilation", 1, 2),
        channels=(size("inputs", 8, 128), size("outputs", 8, 96)),
        batch=size("batch", 1, MAX_BATCH),
        hw=(size("height", 5, 24), size("width", 5, 24)),
    )


def _group_norm(context: Context, size: Size) -> GroupNorm:
    batch = size("batch", 1, MAX_BATCH)
    groups = size("groups", 1, 8)
    channels = size("channels", 2 * groups, 8 * groups, multiple=groups)
    sides = [size(f"side{axis}", 2, 9) for axis in range(size("sides", 1, 2))]
    return GroupNorm(context, (batch, channels, *sides), groups)


def _geglu(context: Context, size: Size) -> Geglu:
    width = size("width", 2 * TILE, 8 * TILE, multiple=2 * TILE)  # each half of a row is whole tiles
    return Geglu(context, (size("batch", 1, MAX_BATCH), size("rows", 1, 70), width))


def _layout(context: Context, size: Size) -> Layout:
    conversion = _one_of(CONVERSIONS, "conversion", size)
    pattern = _one_of(list(CONVERSIONS_LEFT), "pattern", size)
    longest_side = _one_of((31, 100), "is_large", size)  # 31**4 is under MAX_ELEMENTS, so that kind is always computed
    shape = tuple(size(f"side{axis}", 10, longest_side) for axis in range(RANK))
    return Layout(context, conversion, pattern, shape)


def _graph(context: Context, size: Size) -> "RandomGraph":
    operations = [_operation(number, size) for number in range(size("operations", 1, MAX_OPERATIONS))]
    return RandomGraph(context, operations, _one_of(list(POLICIES), "policy", size))


def _operation(number: int, size: Size) -> "Operation":
    first = size(f"first{number}", 0, number + 1)
    if size(f"is_permute{number}", 0, 1):
        axes = list(range(RANK))
        order = [axes.pop(size(f"axis{place}_of_{number}", 0, len(axes) - 1)) for place in range(RANK)]
        return Operation("permute", first, order)
    op = _one_of(("add", "multiply", "activate", "concat"), f"op{number}", size)
    return Operation(op, first, size(f"second{number}", 0, MAX_OPERATIONS - 1))


def _one_of(choices: Sequence[Choice], name: str, size: Size) -> Choice:
    return choices[size(name, 0, len(choices) - 1)]


class Operation(NamedTuple):
    """One op of a random graph. It names an earlier value by its age, which is 0 for the newest."""

    op: str
    first: int  # the age of its first operand
    second: Any  # the age of its second operand; for `permute`, the order of the axes

    def apply(self, ops: Backend, values: list[Tensor]) -> Tensor:
        x = _of_age(values, self.first)
        if self.op == "permute":
            return ops.permute(x, self.second)
        if self.op == "activate":
            return ops.activate(x, "relu")
        y = _of_age(values, self.second)
        if self.op == "concat":
            return _concat_to_cube(ops, x, y, axis=self.second % RANK)
        return getattr(ops, self.op)(x, y)


def _of_age(values: list[Tensor], age: int) -> Tensor:
    """Pick a value by its age. An age beyond the oldest starts again from the newest."""
    return values[-1 - age % len(values)]


def _concat_to_cube(ops: Backend, x: Tensor, y: Tensor, axis: int) -> Tensor:
    """Join two cubes along an axis, and keep every other element along it, which gives a cube again."""
    strides = [2 if index == axis else 1 for index in range(RANK)]
    stop = [SIDE * stride for stride in strides]
    return ops.slice(ops.concat([x, y], axis), [0] * RANK, stop, strides)


@dataclass
class RandomGraph(RewriteCase):
    """Random operations on two inputs. The graph goes through the rewrite `layout`, and then through `phases`."""

    context: Context
    operations: list[Operation]
    policy: Liveness

    layout = "row_major"
    same_bits = True

    def __post_init__(self) -> None:
        self.id = f"{[tuple(operation) for operation in self.operations]} {self.policy}"
        self.shapes = [CUBE, CUBE]
        self.counts = {}

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        """Apply both rewrites. `layout` must add no permute, and must leave none that a second run would remove."""
        once = graph.layout(original)
        twice = graph.layout(once)
        fewest_permutes = min(graph.op_counts(version)["permute"] for version in (original, once, twice))
        self.counts = {"permute": fewest_permutes}
        return graph.phases(once, policy=self.policy)

    def forward(self, ops: Backend, a: Tensor, b: Tensor) -> Tensor:
        values = [a, b]
        for number, operation in enumerate(self.operations):
            with graph.block(f"operation{number}"):
                values.append(operation.apply(ops, values))
        with graph.block("sum"):
            return ops.add(values[-1], values[-2])

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.forward(TorchBackend(), torch.from_numpy(a).double(), torch.from_numpy(b).double()).numpy()


class Scan(Layout):
    """The scan of one rewrite.

    Its row measures one fixed graph. The drawn examples are its own check `scan`, and a failure is shrunk before it is
    reported.
    """

    expensive = True
    smallest = True

    def __init__(self, context: Context, name: str, scan: ScanFunction) -> None:
        super().__init__(context, "permute", "add")
        self.id = name
        self.scan = scan

    def checks(self, trial: Trial) -> Verdicts:
        if trial.variant == "kernel":
            yield "scan", self._smallest_failure(trial)

    def _smallest_failure(self, trial: Trial) -> str | None:
        """Try the examples, and describe the smallest that fails."""
        failures = []

        def failing(values: Mapping[str, int]) -> Draw | None:
            draw, case = case_near(self.scan, self.context, values)
            assert isinstance(case, RewriteCase)
            problem = _problem_of(case, trial)
            if not problem:
                return None
            failures.append(f"{type(case).__name__} {case.id} on {case.shapes}: {problem}")
            return draw

        for draw, _ in drawn_cases(self.scan, self.context, self.context.scan_examples or EXAMPLES):
            if failing(draw.values):
                shrunk(draw, failing)
                return failures[-1]
        return None


def _problem_of(case: RewriteCase, scan_trial: Trial) -> str | None:
    """Check one drawn case. The smallest failure is the last, so its data is what the trial keeps."""
    if math.prod(case.shapes[0]) <= MAX_ELEMENTS:
        return scan_trial.problem_of(case)
    without_data = [torch.empty(shape, device="meta") for shape in case.shapes]
    shape_before = tuple(graph.run(case.graphs["stock"], *without_data).shape)
    shape_after = tuple(graph.run(case.graphs["kernel"], *without_data).shape)
    if shape_before != shape_after:
        return f"the output's shape changed from {shape_before} to {shape_after}"
    return case.structure_problem(graph.op_counts(case.graphs["kernel"]))
