"""Checks the rewrite `phases`: every op runs in its phase and place, and gives the same bits as without a phasing."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends.base import Backend, Capture, Constant
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph import Phase, Stage
from tt_sceneseg.graph.core import ops_of
from tt_sceneseg.graph.phases import Liveness
from tt_sceneseg.graph.phasing import Phasing
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.network import LIMIT as NETWORK_LIMIT
from tt_sceneseg.probes.network import Front
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase
from tt_sceneseg.program.memory import band_of, grid_of
from tt_sceneseg.reference.config import ENCODER, groups_of
from tt_sceneseg.tt.model import TtSceneSeg

WIDTH = 64  # of the small graphs' square matrices
MATRIX = (1, 1, WIDTH, WIDTH)
CHAINED_LIMIT = {"cpu": 1e-5, "device": 3e-2}  # of the output's range
WATCHED_OPS = ("linear", "activate", "add")  # their launches are held to their cores and memory


class Position(NamedTuple):
    """When and where a block runs."""

    phase: int
    place: int


class Expected(NamedTuple):
    """What the rewrite must make of three layers in a row."""

    phase_of_layer: tuple[int, int, int]
    phase_count: int
    moves: int  # between DRAM and L1


SERIAL: Mapping[Liveness, Expected] = {
    "on_chip": Expected((0, 1, 2), phase_count=3, moves=1),
    "off_chip_after_forward": Expected((0, 1, 2), phase_count=6, moves=2),
    "off_chip_after_forward_no_overlap": Expected((0, 2, 4), phase_count=8, moves=2),
    "off_chip_after_each_phase": Expected((0, 4, 8), phase_count=12, moves=6),
}


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()  # for the encoder
    for phase_count in (2, 6):
        yield Chains(context, phase_count)
    for policy in SERIAL:
        yield Serial(context, policy)
    yield Encoder(context)


class Phased(RewriteCase):
    """A graph of marked blocks, with the position that the rewrite must give each."""

    same_bits = True
    phasing: Phasing | None = None  # without one, each marked block is a phase
    policy: Liveness = "on_chip"
    positions: Mapping[str, Position]  # by block
    phase_count: int

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        return graph.phases(original, self.phasing, self.policy)

    def weight(self, block: str) -> np.ndarray:
        """Draw a block's matrix, scaled so that a chain of them with ReLUs keeps the size of its values."""
        matrix = self.context.rng(self.id, block).standard_normal((WIDTH, WIDTH), np.float32)
        return matrix * np.float32((2 / WIDTH) ** 0.5)

    def linear(self, ops: Backend, x: Tensor, block: str) -> Tensor:
        return ops.linear(x, ops.constant(Constant(self.weight(block))))

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if trial.variant == "kernel":
            yield "placement", self._placement_problem(trial)

    def _placement_problem(self, trial: Trial) -> str | None:
        """Hold the rewritten graph to the expected positions, and on a device the launches to that graph."""
        nodes = [node for node in ops_of(self.graphs["kernel"]) if node.target != "constant"]
        problem = self._order_problem(nodes) or self._position_problem(nodes)
        if problem or trial.capture is None:
            return problem
        return _launch_problem(nodes, trial.capture, grid_of(trial.tensors[0].device()))

    def _order_problem(self, nodes: list[fx.Node]) -> str | None:
        phases = [node.meta.get("phase", -1) for node in nodes]
        (output,) = self.graphs["kernel"].find_nodes(op="output")
        if phases != sorted(phases) or output.meta.get("phases") != self.phase_count:
            return f"the ops do not run in {self.phase_count} phases, one after another"
        return None

    def _position_problem(self, nodes: list[fx.Node]) -> str | None:
        for node in nodes:
            if node.target == "move":
                continue
            block = node.meta["block"]
            part = node.meta.get("part")  # its place, and how many places there are; None on the whole grid
            position = (node.meta.get("phase"), part[0] if part else 0)
            if position != self.positions[block]:
                return f"{node.name} of block {block} has phase and place {position}"
        return None


def _launch_problem(nodes: list[fx.Node], capture: Capture, grid: tuple[int, int]) -> str | None:
    """Name the first op that ttnn launched on other rows of cores, or into another memory, than the graph says."""
    watched_nodes = [node for node in nodes if node.target in WATCHED_OPS]
    watched_calls = [call for call in capture.calls if call.op in WATCHED_OPS]
    for node, call in zip(watched_nodes, watched_calls, strict=True):
        rows = band_of(grid, node.meta["part"])
        launch = call.launches[-1]
        in_its_memory = launch.memory == node.meta.get("memory", "dram")
        on_its_rows = launch.rows <= set(rows)
        if not (call.op == node.target and in_its_memory and on_its_rows):
            return f"for {node.name}, placed on rows {list(rows)}, ttnn launched {launch}"
    return None


class Chains(Phased):
    """Two chains of matmul and ReLU, which swap their outputs after every layer and are summed at the end.

    An even phase has one layer of each chain, on places 0 and 2. An odd phase has two, on places 1 and 3.
    """

    stock = variant(max_rel_err=CHAINED_LIMIT)(RewriteCase.original)
    kernel = variant(max_rel_err=CHAINED_LIMIT, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context, phase_count: int) -> None:
        self.context = context
        self.id = f"chains_{phase_count}"
        self.shapes = [MATRIX, MATRIX]
        self.phase_count = phase_count
        self.expensive = context.simulated

        self.layers: list[tuple[str, str]] = []  # the names of the two chains' blocks
        positions = {}
        for phase in range(phase_count):
            first_place, second_place = self._places(phase)
            for layer in range(1 + phase % 2):
                first = f"p{phase}s{layer}c0"
                second = f"p{phase}s{layer}c1"
                self.layers.append((first, second))
                positions[first] = Position(phase, first_place)
                positions[second] = Position(phase, second_place)
        _, last_block = self.layers[-1]
        positions["sum"] = positions[last_block]
        self.positions = positions

        self.phasing = [self._phase(phase) for phase in range(phase_count)]
        matmuls = 2 * len(self.layers)
        self.counts = {"linear": matmuls, "activate": matmuls, "add": 1, "move": 2}

    @staticmethod
    def _places(phase: int) -> tuple[int, int]:
        return (1, 3) if phase % 2 else (0, 2)

    def _phase(self, phase: int) -> Phase:
        """Gather the blocks of one phase into a stage for each chain."""
        stages = []
        for place in self._places(phase):
            blocks = [block for block, position in self.positions.items() if position == (phase, place)]
            stages.append(Stage(blocks, place))
        return Phase(stages)

    def forward(self, ops: Backend, a: Tensor, b: Tensor) -> Tensor:
        for first, second in self.layers:
            with graph.block(first):
                from_a = ops.activate(self.linear(ops, a, first), "relu")
            with graph.block(second):
                from_b = ops.activate(self.linear(ops, b, second), "relu")
            a = from_b
            b = from_a
        with graph.block("sum"):
            return ops.add(a, b)

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a = a.astype(np.float64)
        b = b.astype(np.float64)
        for first, second in self.layers:
            from_a = np.maximum(a @ self.weight(first), 0)
            from_b = np.maximum(b @ self.weight(second), 0)
            a = from_b
            b = from_a
        return a + b


class Serial(Phased):
    """Three linear layers in a row, with no phasing but their marked blocks, under one policy of liveness."""

    def __init__(self, context: Context, policy: Liveness) -> None:
        expected = SERIAL[policy]
        self.context = context
        self.id = f"serial_{policy}"
        self.policy = policy
        self.shapes = [MATRIX]
        self.phase_count = expected.phase_count
        self.positions = {f"fc{index}": Position(phase, 0) for index, phase in enumerate(expected.phase_of_layer)}
        self.counts = {"linear": len(self.positions), "move": expected.moves}

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        for block in self.positions:
            with graph.block(block):
                x = self.linear(ops, x, block)
        return x

    def reference(self, x: np.ndarray) -> np.ndarray:
        weights = [self.weight(block) for block in self.positions]
        product = np.linalg.multi_dot([x[0, 0].astype(np.float64), *weights])
        return product.reshape(MATRIX)


class Encoder(Phased):
    """SceneSeg's encoder on a shrunken frame, with a phase for each of EfficientNet's groups of blocks."""

    expensive = True
    layout = "row_major"
    stock = variant(max_rel_err=NETWORK_LIMIT, has_kernels=True)(RewriteCase.original)
    kernel = variant(max_rel_err=NETWORK_LIMIT, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context) -> None:
        self.context = context
        self.sample = context.samples[0]
        self.unphased = Front(context, self.sample, "encoder", ENCODER)
        self.id = self.unphased.id
        height, width = self.unphased.hw
        self.shapes = [(1, 1, height, 3 * width)]

        groups = groups_of(ENCODER)
        self.phasing = groups
        self.phase_count = len(groups)
        self.positions = {block: Position(phase, 0) for phase, group in enumerate(groups) for block in group}
        # Each of the 16 blocks has a depthwise convolution and an SE kernel, and the stem is one more kernel.
        self.counts = {"conv2d": 16, "fused": 17}

    @cached_property
    def model(self) -> TtSceneSeg:
        return TtSceneSeg(self.context.weights, self.context.order, input_hw=self.unphased.hw)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return self.unphased.inputs(rng)

    def forward(self, ops: Backend, frame: Tensor) -> Tensor:
        return self.model(frame, until=ENCODER[-1].name).tensor

    def reference(self, frame: np.ndarray) -> np.ndarray:
        return self.unphased.reference(frame)
