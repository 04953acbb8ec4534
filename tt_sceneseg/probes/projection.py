"""Checks the gate, the projection and the residual, on each of SceneSeg's shapes with that layer's weights."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np

from tt_sceneseg.backends.base import EXACT, Backend, Precision
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.probes import Case, Context, Input, Size, variant
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE
from tt_sceneseg.probes.encoder_shapes import LIMIT, ON_A_SIMULATOR, STOCK_LIMIT, distinct_blocks
from tt_sceneseg.reference.config import ENCODER, Block, size_after
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.common.programs import FACE
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.projection.kernel import MAX_CHANNELS, ProjectionKernel
from tt_sceneseg.tt.stock.layers import Pointwise
from tt_sceneseg.tt.stock.plain import PlainProjection
from tt_sceneseg.tt.weight_rounding import widened

# Neither the pixels, the input channels nor the output channels of the smallest case fill whole tiles.
SMALLEST_BLOCK = next(block for block in ENCODER if block.name == "mbconv04")
SMALLEST_HW = (7, 11)

FEWEST_COLUMNS = 11  # of a p150's cores; each tile of outputs needs one
MOST_DRAWN_PRODUCTS = 900  # of tiles, so that a simulator is done with them in seconds
LARGE_BIAS = 4  # about the largest value of a large output


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield Projection(context, SMALLEST_BLOCK, SMALLEST_HW, smallest=True)
    for block, input_hw in distinct_blocks(context, _shape_of):
        yield Projection(context, block, size_after([block], input_hw))


def scan(context: Context, size: Size) -> Case:
    """Draw a map and a layer, with or without a residual."""
    outputs = size("outputs", 1, FEWEST_COLUMNS * TILE)
    channels = size("channels", FACE, MAX_CHANNELS, multiple=FACE)
    weight_tiles = math.ceil(outputs / TILE) * math.ceil(channels / TILE)
    pixels = size("pixels", 1, min(140, MOST_DRAWN_PRODUCTS // weight_tiles) * TILE)
    layer = replace(SMALLEST_BLOCK.layers["project"], shape=(outputs, channels, 1, 1))
    block = replace(SMALLEST_BLOCK, layers={"project": layer}, residual=bool(size("residual", 0, 1)))
    return DrawnProjection(context, block, (1, pixels))


def _shape_of(block: Block) -> Hashable:
    return block.layers["project"].shape, block.residual


class Projection(Case):
    """The end of one encoder block, on a random bf16 map, a random gate, and a residual if the block has one."""

    timed = ONLY_ON_A_DEVICE

    def __init__(self, context: Context, block: Block, hw: tuple[int, int], smallest: bool = False) -> None:
        self.context = context
        self.layer = block.layers["project"]
        self.channels = self.layer.shape[1]  # of the input
        self.has_residual = block.residual
        self.hw = hw
        self.output_hw = hw
        self.smallest = smallest
        self.id = f"c{self.channels}_o{self.layer.outputs}_{hw[0]}x{hw[1]}"

    @property
    def weights(self) -> LayerWeights:
        return self.context.weights[self.layer.key]

    @property
    def precision(self) -> Precision:
        return widened(self.context.weights, FAST)[self.layer.key]

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        pixels = math.prod(self.hw)
        x = rng.standard_normal((1, 1, pixels, self.channels), np.float32)
        # The residual is drawn even where it is not used. Otherwise the gate, and every stored output, would change.
        residual = rng.standard_normal((1, 1, pixels, self.layer.outputs), np.float32)
        gate = rng.random((1, 1, 1, self.channels))
        inputs = [Input(x, "bfloat16", memory="l1"), Input(gate)]
        if self.has_residual:
            inputs.append(Input(residual, "bfloat16", memory="l1"))
        return inputs

    def reference(self, x: np.ndarray, gate: np.ndarray, residual: np.ndarray | float = 0) -> np.ndarray:
        weight, bias = self.weights
        gated = x.astype(np.float64) * gate
        return gated @ weight[..., 0, 0].T + bias + residual

    @variant(max_rel_err=STOCK_LIMIT, expensive=ON_A_SIMULATOR)
    def stock(self, backend: Backend) -> Callable:
        project = Pointwise(*self.weights, None, EXACT, "dram")

        def call(x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
            gated = backend.multiply(backend.cast(x, "float32"), gate)
            y = project(FeatureMap(gated, self.hw)).tensor
            if residual is None:
                return y
            return backend.add(y, backend.cast(residual, "float32"))

        return call

    @variant(max_rel_err=LIMIT, expensive=ON_A_SIMULATOR)
    def plain(self, backend: Backend) -> Callable:
        return PlainProjection(*self.weights)

    @variant(max_rel_err=LIMIT, programs=1, faster=("stock", "plain"))
    def kernel(self, backend: Backend) -> Callable:
        return ProjectionKernel(*self.weights, self.precision)


class DrawnProjection(Projection):
    """A drawn shape, with random weights."""

    @property
    def precision(self) -> Precision:
        return FAST[self.layer.key]

    @property
    def weights(self) -> LayerWeights:
        draw = self.context.rng(self.id, "weights").standard_normal
        bias = draw(self.layer.outputs, np.float32)
        bias[0] = LARGE_BIAS  # the limit is a fraction of the output's range, and a single value may be near 0
        return LayerWeights(draw(self.layer.shape, np.float32) / self.channels**0.5, bias)
