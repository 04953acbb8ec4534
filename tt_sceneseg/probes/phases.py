"""Phased execution: every op in its planned phase and place, and the same bits as without a plan."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends.base import Backend, Constant
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph import Phase, Stage
from tt_sceneseg.graph.core import ops_of
from tt_sceneseg.graph.phases import Liveness
from tt_sceneseg.graph.phasing import Phasing
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.network import LIMIT, Front
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase
from tt_sceneseg.program.memory import band_of, grid_of
from tt_sceneseg.reference.config import ENCODER, groups_of
from tt_sceneseg.tt.model import TtSceneSeg

WIDTH = 64
CHAINED = {"cpu": 1e-5, "device": 3e-2}
# the phases of three serial stages, how many phases there are, and how many transfers
SERIAL: Mapping[Liveness, tuple[tuple[int, ...], int, int]] = {
    "on_chip": ((0, 1, 2), 3, 1),
    "off_chip_after_forward": ((0, 1, 2), 6, 2),
    "off_chip_after_forward_no_overlap": ((0, 2, 4), 8, 2),
    "off_chip_after_each_phase": ((0, 4, 8), 12, 6),
}


def cases(context: Context) -> Iterator[Case]:
    yield from (Chains(context, count) for count in (2, 6))
    yield from (Serial(context, policy) for policy in SERIAL)
    yield Encoder(context)


class Phased(RewriteCase):
    same_bits = True
    plan: Phasing | None = None
    policy: Liveness = "on_chip"
    expected: Mapping[str, tuple[int, int]]  # each block's phase and place
    phase_count: int

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        return graph.phases(original, self.plan, self.policy)

    def weight(self, name: str) -> np.ndarray:
        return self.context.rng(self.id, name).standard_normal((WIDTH, WIDTH), np.float32) * np.float32(
            (2 / WIDTH) ** 0.5
        )

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if trial.variant == "kernel":
            yield "placement", next(self.misplaced(trial), None)

    def misplaced(self, trial: Trial) -> Iterator[str]:
        phased = self.graphs["kernel"]
        nodes = [node for node in ops_of(phased) if node.target != "constant"]
        order = [node.meta.get("phase", -1) for node in nodes]
        if order != sorted(order) or phased.find_nodes(op="output")[0].meta.get("phases") != self.phase_count:
            yield f"the ops do not run in {self.phase_count} phases, one after another"
        for node in (node for node in nodes if node.target != "move"):
            found = (node.meta.get("phase"), (node.meta.get("part") or [0])[0])
            if found != self.expected[node.meta["block"]]:
                yield f"{node.name} of block {node.meta['block']} has phase and place {found}"
        if trial.capture:
            watched, grid = ("linear", "activate", "add"), grid_of(trial.tensors[0].device())
            calls = [call for call in trial.capture.calls if call.op in watched]
            for node, call in zip([node for node in nodes if node.target in watched], calls, strict=True):
                rows, last = band_of(grid, node.meta["part"]), call.launches[-1]
                if (
                    call.op != node.target
                    or last.memory != node.meta.get("memory", "dram")
                    or not last.rows <= set(rows)
                ):
                    yield f"for {node.name}, planned on rows {list(rows)}, ttnn launched {last}"


class Chains(Phased):
    """Two chains of matmul and ReLU that swap outputs after every step."""

    stock = variant(max_rel_err=CHAINED)(RewriteCase.original)
    kernel = variant(max_rel_err=CHAINED, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context, count: int) -> None:
        self.context, self.id, self.shapes, self.phase_count = (
            context,
            f"chains_{count}",
            [(1, 1, WIDTH, WIDTH)] * 2,
            count,
        )
        self.steps = [(phase, step) for phase in range(count) for step in range(1 + phase % 2)]
        self.expected = {
            f"p{phase}s{step}c{chain}": (phase, 2 * chain + phase % 2) for phase, step in self.steps for chain in (0, 1)
        }
        self.expected |= {"sum": (count - 1, 2 + (count - 1) % 2)}
        self.counts = {"linear": 2 * len(self.steps), "activate": 2 * len(self.steps), "add": 1, "move": 2}
        self.expensive = context.simulated
        self.plan = [
            Phase(
                [
                    Stage([name for name, at in self.expected.items() if at == (phase, place)], place)
                    for place in (phase % 2, 2 + phase % 2)
                ]
            )
            for phase in range(count)
        ]

    def forward(self, ops: Backend, *tensors: Tensor) -> Tensor:
        for phase, step in self.steps:
            outputs = []
            for chain, x in enumerate(tensors):
                with graph.block(name := f"p{phase}s{step}c{chain}"):
                    outputs.append(ops.activate(ops.linear(x, ops.constant(Constant(self.weight(name)))), "relu"))
            tensors = (outputs[1], outputs[0])
        with graph.block("sum"):
            return ops.add(*tensors)

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        a, b = (x.astype(np.float64) for x in arrays)
        for phase, step in self.steps:
            b, a = (np.maximum(x @ self.weight(f"p{phase}s{step}c{chain}"), 0) for chain, x in enumerate((a, b)))
        return a + b


class Serial(Phased):
    """Three linear layers, planned by the blocks that are marked in the model."""

    def __init__(self, context: Context, policy: Liveness) -> None:
        self.context, self.id, self.policy, self.shapes = context, f"serial_{policy}", policy, [(1, 1, WIDTH, WIDTH)]
        numbers, self.phase_count, transfers = SERIAL[policy]
        self.expected = {f"fc{index}": (number, 0) for index, number in enumerate(numbers)}
        self.counts = {"linear": 3, "move": transfers}

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        for name in self.expected:
            with graph.block(name):
                x = ops.linear(x, ops.constant(Constant(self.weight(name))))
        return x

    def reference(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.multi_dot([x[0, 0].astype(np.float64), *map(self.weight, self.expected)])[None, None]


class Encoder(Phased):
    """SceneSeg's encoder on a shrunken frame, a phase for each of EfficientNet's stages."""

    expensive = True
    layout = "row_major"
    stock = variant(max_rel_err=LIMIT, has_kernels=True)(RewriteCase.original)
    kernel = variant(max_rel_err=LIMIT, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context) -> None:
        self.context, self.sample = context, context.samples[0]
        self.unphased = Front(context, self.sample, "encoder", ENCODER)
        self.id, self.shapes = self.unphased.id, [(1, 1, self.unphased.hw[0], 3 * self.unphased.hw[1])]
        self.plan = stages = groups_of(ENCODER)
        self.expected = {name: (phase, 0) for phase, names in enumerate(stages) for name in names}
        self.phase_count, self.counts = len(stages), {"conv2d": 16, "fused": 17}

    @cached_property
    def model(self) -> TtSceneSeg:
        return TtSceneSeg(self.context.weights, self.context.order, input_hw=self.unphased.hw)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return self.unphased.inputs(rng)

    def forward(self, ops: Backend, frame: Tensor) -> Tensor:
        return self.model(frame, until=ENCODER[-1].name).tensor

    def reference(self, frame: np.ndarray) -> np.ndarray:
        return self.unphased.reference(frame)
