"""Holds the case that every probe of a graph rewrite builds on."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import fx

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph import core
from tt_sceneseg.hardware.formats import Layout, Tensor
from tt_sceneseg.probes import Case, Context, Input, variant

LIMIT = {"cpu": 1e-5, "device": 1e-2}  # of the output's range
TWICE_ON_A_DEVICE = {"device": 2.0}  # a rewritten graph's error may be this many times the original's


class RewriteCase(Case):
    """A graph and its rewrite. The original graph is the variant `stock`, and the rewritten one is `kernel`.

    A subclass gives `shapes`, `counts`, `forward`, `rewrite` and `reference`. To promise other limits, it marks
    `original` and `rewritten` anew.
    """

    context: Context
    shapes: Sequence[tuple[int, ...]]  # of the inputs
    layout: Layout = "tile"  # of the inputs
    counts: Mapping[str, int]  # how often each op that matters must run after the rewrite
    same_bits = False  # whether the rewrite must leave every bit of the output as it is

    def forward(self, ops: Backend, *tensors: Any) -> Tensor:
        """Run the ops that are recorded as the original graph."""
        raise NotImplementedError

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        """Apply the rewrite that is under test."""
        raise NotImplementedError

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.standard_normal(shape), layout=self.layout) for shape in self.shapes]

    @cached_property
    def graphs(self) -> dict[str, fx.Graph]:
        """Each variant's graph."""

        def forward(*tensors: Tensor) -> Tensor:
            return self.forward(backend_of(tensors[0]), *tensors)

        specs = [(shape, self.layout) for shape in self.shapes]
        original = core.record(forward, *specs)
        return {"stock": original, "kernel": self.rewrite(original)}

    def original(self, backend: Backend) -> Callable:
        return partial(core.run, self.graphs["stock"])

    def rewritten(self, backend: Backend) -> Callable:
        return partial(core.run, self.graphs["kernel"])

    stock = variant(max_rel_err=LIMIT)(original)
    kernel = variant(max_rel_err=LIMIT, times_stock=TWICE_ON_A_DEVICE)(rewritten)

    def ops_run(self, trial: Trial, variant: str) -> Counter[str]:
        """Count a variant's ops. On a device these are the ones that ttnn's graph capture saw launched."""
        if variant == trial.variant:
            captured = trial.capture
        else:
            captured = trial.backend.capture(partial(core.run, self.graphs[variant], *trial.tensors))
        if captured is None:
            return core.op_counts(self.graphs[variant])
        return Counter(call.op for call in captured.calls)

    def checks(self, trial: Trial) -> Verdicts:
        """Check that the rewrite did its work, and that it kept the bits if it must."""
        if trial.variant != "kernel":
            return
        # This call also uploads the original's weights, which its capture in `columns` could not do.
        original_output = core.run(self.graphs["stock"], *trial.tensors)
        yield "structure", self.structure_problem(self.ops_run(trial, "kernel"))
        if self.same_bits:
            yield "same_bits", trial.bits_problem(original_output)

    def structure_problem(self, ops_run: Counter[str]) -> str | None:
        """Say which ops do not run as often as `counts` wants."""
        wrong = [f"{ops_run[op]} {op}, not {count}" for op, count in self.counts.items() if ops_run[op] != count]
        return f"the rewritten graph has {'; '.join(wrong)}" if wrong else None

    def columns(self, trial: Trial) -> dict[str, Any]:
        return {
            "ops_before": json.dumps(self.ops_run(trial, "stock"), sort_keys=True),
            "ops_after": json.dumps(self.ops_run(trial, trial.variant), sort_keys=True),
        }
