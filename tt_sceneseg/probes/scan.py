"""The graph rewrites on shapes and small graphs that Hypothesis draws. `--scan N` runs it, with the run's seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.phases import POLICIES, Liveness
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context
from tt_sceneseg.probes.conv_taps import Taps
from tt_sceneseg.probes.geglu import Geglu
from tt_sceneseg.probes.group_norm import GroupNorm
from tt_sceneseg.probes.layout import LEFT, Layout
from tt_sceneseg.probes.rewriting import RewriteCase
from tt_sceneseg.system.errors import InputError

try:
    import hypothesis
    from hypothesis import strategies as st
except ImportError:
    raise InputError("the scan needs Hypothesis: install this package with its `scan` extra") from None

EXAMPLES = 30
MAX_ELEMENTS = 10**6  # above this, only the structure is checked


def cases(context: Context) -> Iterator[Case]:
    here, small = st.just(context), st.integers(1, 3)
    sides = st.tuples(st.integers(5, 24), st.integers(5, 24))
    channels = st.tuples(st.integers(8, 128), st.integers(8, 96))
    grouped = st.tuples(
        small, st.integers(1, 8), st.integers(2, 8), st.lists(st.integers(2, 9), min_size=1, max_size=2)
    )
    turn = st.tuples(st.just("permute"), st.integers(0, 9), st.permutations(range(4)))
    other = st.tuples(st.sampled_from(["add", "multiply", "activate", "concat"]), st.integers(0, 9), st.integers(0, 9))
    strategies = {
        "conv_taps": st.builds(
            Taps, here, small, st.integers(1, 2), st.integers(0, 2), st.integers(1, 2), channels, small, sides
        ),
        "group_norm": grouped.map(
            lambda drawn: GroupNorm(context, (drawn[0], drawn[1] * drawn[2], *drawn[3]), drawn[1])
        ),
        "geglu": st.builds(
            Geglu, here, st.tuples(small, st.integers(1, 70), st.integers(1, 4).map(lambda tiles: 64 * tiles))
        ),
        "layout": st.builds(
            Layout,
            here,
            st.sampled_from(["permute", "relayout"]),
            st.sampled_from(list(LEFT)),
            st.one_of([st.tuples(*[st.integers(10, most)] * 4) for most in (31, 100)]),  # 31**4 is under MAX_ELEMENTS
        ),
        "graphs": st.builds(
            RandomGraph, here, st.lists(turn | other, min_size=1, max_size=10), st.sampled_from(list(POLICIES))
        ),
    }
    return (Scan(context, name, strategy) for name, strategy in strategies.items())


@dataclass
class RandomGraph(RewriteCase):
    """Each step is an op on earlier values, counted from the newest. It goes through `layout` and then `phases`."""

    context: Context
    steps: list[tuple[str, int, Any]]
    policy: Liveness
    layout = "row_major"
    same_bits = True

    def __post_init__(self) -> None:
        self.id, self.shapes, self.counts = f"{self.steps} {self.policy}", [(4, 4, 4, 4)] * 2, {}

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        tidied = graph.layout(original)
        self.counts = {
            "permute": min(graph.op_counts(each)["permute"] for each in (original, tidied, graph.layout(tidied)))
        }
        return graph.phases(tidied, policy=self.policy)

    def _walk(self, a: Any, b: Any, ops: Any) -> Any:
        values = [a, b]
        for number, (op, first, second) in enumerate(self.steps):
            x = values[-1 - first % len(values)]
            y = x if op == "permute" else values[-1 - second % len(values)]
            with graph.block(f"step{number}"):
                if op == "concat":  # cut back to a cube, so that any two values fit together
                    values.append(ops.slice(ops.concat([x, y], second % 4), *_every_other(second % 4)))
                else:
                    values.append(getattr(ops, op)(x, {"permute": second, "activate": "relu"}.get(op, y)))
        with graph.block("sum"):
            return ops.add(values[-1], values[-2])

    def forward(self, ops: Backend, a: Tensor, b: Tensor) -> Tensor:
        return self._walk(a, b, ops)

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        ops = TorchBackend()
        return self._walk(torch.from_numpy(a).double(), torch.from_numpy(b).double(), ops).numpy()


def _every_other(axis: int) -> list[list[int]]:
    step = [2 if each == axis else 1 for each in range(4)]
    return [[0] * 4, [4 * each for each in step], step]


class Scan(Layout):
    """Its row measures one fixed graph. The scan is its own check, and a failure is shrunk before it is reported."""

    expensive = smallest = True

    def __init__(self, context: Context, name: str, strategy: st.SearchStrategy) -> None:
        super().__init__(context, "permute", "add")
        self.id, self.strategy = name, strategy

    def checks(self, trial: Trial) -> Verdicts:
        if trial.variant != "kernel":
            return
        examples = self.context.scan_examples or EXAMPLES

        @hypothesis.seed(self.context.seed)
        @hypothesis.settings(
            max_examples=examples,
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(self.strategy)
        def holds(case: RewriteCase) -> None:
            if problem := _problem(trial, case):
                raise AssertionError(f"{type(case).__name__} {case.id} on {case.shapes}: {problem}")

        try:
            holds()
            yield "scan", None
        except AssertionError as smallest:
            yield "scan", str(smallest)


def _problem(parent: Trial, case: RewriteCase) -> str | None:
    if math.prod(case.shapes[0]) > MAX_ELEMENTS:
        hollow = [torch.empty(shape, device="meta") for shape in case.shapes]
        before, after = (tuple(graph.run(each, *hollow).shape) for each in case.graphs.values())
        if before != after:
            return f"the output's shape changed from {before} to {after}"
        return case.structure_problem(graph.op_counts(case.graphs["kernel"]))
    return parent.problem_of(case)  # Hypothesis runs the smallest failure last, so that is the evidence
