"""What the probes of graph rewrites share. The original graph is `stock`, and the rewritten one `kernel`."""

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

LIMIT = {"cpu": 1e-5, "device": 1e-2}
TWICE_ON_A_DEVICE = {"device": 2.0}


class RewriteCase(Case):
    """A subclass gives `shapes`, `forward`, `reference`, `rewrite` and `counts`."""

    context: Context
    shapes: Sequence[tuple[int, ...]]
    layout: Layout = "tile"
    counts: Mapping[str, int]  # of the ops that matter, after the rewrite
    same_bits = False

    def forward(self, ops: Backend, *tensors: Any) -> Tensor:
        raise NotImplementedError

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        raise NotImplementedError

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.standard_normal(shape), layout=self.layout) for shape in self.shapes]

    @cached_property
    def graphs(self) -> dict[str, fx.Graph]:
        specs = ((shape, self.layout) for shape in self.shapes)
        original = core.record(lambda *tensors: self.forward(backend_of(tensors[0]), *tensors), *specs)
        return {"stock": original, "kernel": self.rewrite(original)}

    def original(self, backend: Backend) -> Callable:
        return partial(core.run, self.graphs["stock"])

    def rewritten(self, backend: Backend) -> Callable:
        return partial(core.run, self.graphs["kernel"])

    stock = variant(max_rel_err=LIMIT)(original)
    kernel = variant(max_rel_err=LIMIT, times_stock=TWICE_ON_A_DEVICE)(rewritten)

    def ops_run(self, trial: Trial, name: str) -> Counter[str]:
        """On a device, what ttnn's graph capture saw launched."""
        call = partial(core.run, self.graphs[name], *trial.tensors)
        captured = trial.capture if name == trial.variant else trial.backend.capture(call)
        return Counter(call.op for call in captured.calls) if captured else core.op_counts(self.graphs[name])

    def checks(self, trial: Trial) -> Verdicts:
        if trial.variant != "kernel":
            return
        original = core.run(self.graphs["stock"], *trial.tensors)  # also uploads its weights, which a capture cannot
        yield "structure", self.structure_problem(self.ops_run(trial, "kernel"))
        if self.same_bits:
            yield "same_bits", trial.bits_problem(original)

    def structure_problem(self, ran: Counter[str]) -> str | None:
        wrong = [f"{ran[op]} {op}, not {count}" for op, count in self.counts.items() if ran[op] != count]
        return f"the rewritten graph has {'; '.join(wrong)}" if wrong else None

    def columns(self, trial: Trial) -> dict[str, Any]:
        counts = [self.ops_run(trial, name) for name in ("stock", trial.variant)]
        return dict(
            zip(("ops_before", "ops_after"), (json.dumps(each, sort_keys=True) for each in counts), strict=True)
        )
