"""Checks the graph rewrites on shapes and graphs that Hypothesis draws. `--scan N` runs it with the run's seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.phases import POLICIES, Liveness
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.probes import Case, Context
from tt_sceneseg.probes.conv_taps import Taps
from tt_sceneseg.probes.geglu import Geglu
from tt_sceneseg.probes.group_norm import GroupNorm
from tt_sceneseg.probes.layout import CONVERSIONS, CONVERSIONS_LEFT, Layout
from tt_sceneseg.probes.rewriting import RewriteCase
from tt_sceneseg.system.errors import InputError

try:
    import hypothesis
    from hypothesis import strategies as st
except ImportError:
    raise InputError("the scan needs Hypothesis: install this package with its `scan` extra") from None

EXAMPLES = 30  # for each rewrite, unless `--scan` gives a number
MAX_ELEMENTS = 10**6  # for a larger input, only the structure of the rewritten graph is checked
MAX_OPERATIONS = 10  # in a random graph

# Every value of a random graph is a cube, so that any two fit together however they were permuted.
RANK = 4
SIDE = 4
CUBE = (SIDE,) * RANK

BATCHES = st.integers(1, 3)


def cases(context: Context) -> Iterator[Case]:
    yield Scan(context, "conv_taps", _convolutions(context))
    yield Scan(context, "group_norm", _group_norms(context))
    yield Scan(context, "geglu", _geglus(context))
    yield Scan(context, "layout", _layouts(context))
    yield Scan(context, "graphs", _graphs(context))


def _convolutions(context: Context) -> st.SearchStrategy:
    size = st.integers(1, 3)
    stride = st.integers(1, 2)
    padding = st.integers(0, 2)
    dilation = st.integers(1, 2)
    channels = st.tuples(st.integers(8, 128), st.integers(8, 96))
    hw = st.tuples(st.integers(5, 24), st.integers(5, 24))
    return st.builds(Taps, st.just(context), size, stride, padding, dilation, channels, BATCHES, hw)


def _group_norms(context: Context) -> st.SearchStrategy:
    def case(batch: int, groups: int, channels_per_group: int, sides: list[int]) -> GroupNorm:
        return GroupNorm(context, (batch, groups * channels_per_group, *sides), groups)

    groups = st.integers(1, 8)
    channels_per_group = st.integers(2, 8)
    sides = st.lists(st.integers(2, 9), min_size=1, max_size=2)
    return st.builds(case, BATCHES, groups, channels_per_group, sides)


def _geglus(context: Context) -> st.SearchStrategy:
    rows = st.integers(1, 70)
    width = st.integers(1, 4).map(lambda tiles: 2 * TILE * tiles)  # each half of a row is whole tiles
    return st.builds(Geglu, st.just(context), st.tuples(BATCHES, rows, width))


def _layouts(context: Context) -> st.SearchStrategy:
    def shapes(longest_side: int) -> st.SearchStrategy:
        side = st.integers(10, longest_side)
        return st.tuples(side, side, side, side)

    conversion = st.sampled_from(CONVERSIONS)
    pattern = st.sampled_from(list(CONVERSIONS_LEFT))
    shape = shapes(31) | shapes(100)  # 31**4 is under MAX_ELEMENTS, so the first kind is always computed
    return st.builds(Layout, st.just(context), conversion, pattern, shape)


def _graphs(context: Context) -> st.SearchStrategy:
    age = st.integers(0, MAX_OPERATIONS - 1)
    permute = st.builds(Operation, st.just("permute"), age, st.permutations(range(RANK)))
    other = st.builds(Operation, st.sampled_from(["add", "multiply", "activate", "concat"]), age, age)
    operations = st.lists(permute | other, min_size=1, max_size=MAX_OPERATIONS)
    return st.builds(RandomGraph, st.just(context), operations, st.sampled_from(list(POLICIES)))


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

    def __init__(self, context: Context, name: str, strategy: st.SearchStrategy) -> None:
        super().__init__(context, "permute", "add")
        self.id = name
        self.strategy = strategy

    def checks(self, trial: Trial) -> Verdicts:
        if trial.variant == "kernel":
            yield "scan", self._smallest_failure(trial)

    def _smallest_failure(self, trial: Trial) -> str | None:
        """Try the examples, and describe the smallest that fails."""

        @hypothesis.seed(self.context.seed)
        @hypothesis.settings(
            max_examples=self.context.scan_examples or EXAMPLES,
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(self.strategy)
        def try_example(case: RewriteCase) -> None:
            problem = _problem_of(case, trial)
            if problem:
                raise AssertionError(f"{type(case).__name__} {case.id} on {case.shapes}: {problem}")

        try:
            try_example()
        except AssertionError as failure:
            return str(failure)
        return None


def _problem_of(case: RewriteCase, scan_trial: Trial) -> str | None:
    """Check one drawn case. Hypothesis runs the smallest failure last, so its data is what the trial keeps."""
    if math.prod(case.shapes[0]) <= MAX_ELEMENTS:
        return scan_trial.problem_of(case)
    without_data = [torch.empty(shape, device="meta") for shape in case.shapes]
    shape_before = tuple(graph.run(case.graphs["stock"], *without_data).shape)
    shape_after = tuple(graph.run(case.graphs["kernel"], *without_data).shape)
    if shape_before != shape_after:
        return f"the output's shape changed from {shape_before} to {shape_after}"
    return case.structure_problem(graph.op_counts(case.graphs["kernel"]))
