"""Checks our 1 x 1 convolution with its SiLU, on each of the encoder's expansions and on `top`, with their weights."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import get_args

from tt_sceneseg.backends.base import EXACT, Backend, Precision
from tt_sceneseg.hardware.formats import Function, Tensor
from tt_sceneseg.probes import Case, Context, Size, variant
from tt_sceneseg.probes.blocks import REDUCED_FRAME
from tt_sceneseg.probes.encoder_shapes import LIMIT, ON_A_SIMULATOR, ONLY_A_CARD_CAN_TELL, STOCK_LIMIT, distinct_blocks
from tt_sceneseg.probes.one_layer import OneLayer
from tt_sceneseg.reference.config import ENCODER, INPUT_HW, LAYERS, Block, Layer, size_after
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.planes.kernel import as_tiles
from tt_sceneseg.tt.pointwise.kernel import PointwiseKernel
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.stock import plain
from tt_sceneseg.tt.stock.layers import Pointwise as StockPointwise

SMALLEST_HW = (7, 9)  # fills no tile
MOST_DRAWN_VALUES = 2**17  # of the output, so that a simulator is done with it in seconds
TEMPLATE = LAYERS["mbconv02.expand"]  # whose 24 inputs and 144 outputs fill no tile either


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield Pointwise(context, TEMPLATE, SMALLEST_HW, smallest=True)
    for block, hw in distinct_blocks(context, _shape_of):
        if "expand" in block.layers:
            yield Pointwise(context, block.layers["expand"], hw)
    frame = REDUCED_FRAME if context.simulated else INPUT_HW
    yield Pointwise(context, LAYERS["top"], size_after(ENCODER, frame))


def scan(context: Context, size: Size) -> Case:
    """Draw a map, its channels, the form of SiLU, and whether the output goes through planes."""
    inputs = size("inputs", 2, 330, multiple=2)
    outputs = size("outputs", 1, 1300)
    most_pixels = MOST_DRAWN_VALUES // outputs
    height = size("height", 1, min(140, most_pixels))
    width = size("width", 1, min(140, most_pixels // height))
    functions = get_args(Function)
    function = functions[size("function", 0, len(functions) - 1)]
    layer = replace(TEMPLATE, shape=(outputs, inputs, 1, 1))
    return DrawnPointwise(context, layer, (height, width), function, writes_planes=bool(size("planes", 0, 1)))


def _shape_of(block: Block) -> Hashable:
    return block.layers["expand"].shape if "expand" in block.layers else None


class Pointwise(OneLayer):
    """One expansion."""

    @variant(max_rel_err=STOCK_LIMIT, expensive=ON_A_SIMULATOR)
    def stock(self, backend: Backend) -> Callable:
        return OnRows(StockPointwise(*self.weights, self.layer.activation, EXACT, "dram"), self.hw)

    @variant(max_rel_err=LIMIT, expensive=ON_A_SIMULATOR)
    def plain(self, backend: Backend) -> Callable:
        return OnRows(StockPointwise(*self.weights, self.layer.activation, plain.PRECISION, "l1"), self.hw)

    @variant(max_rel_err=LIMIT, programs=1, faster=ONLY_A_CARD_CAN_TELL)
    def kernel(self, backend: Backend) -> Callable:
        return OnRows(PointwiseKernel(self.weights, self.layer.activation, FAST[self.layer.key]), self.hw)


class DrawnPointwise(Pointwise):
    """A drawn shape, with random weights."""

    def __init__(
        self, context: Context, layer: Layer, hw: tuple[int, int], function: Function, writes_planes: bool
    ) -> None:
        super().__init__(context, layer, hw, is_drawn=True)
        self.precision: Precision = replace(FAST[layer.key], function=function)
        self.writes_planes = writes_planes

    @variant(max_rel_err=LIMIT)
    def kernel(self, backend: Backend) -> Callable:
        return OnRows(PointwiseKernel(self.weights, self.layer.activation, self.precision, self.writes_planes), self.hw)


class OnRows:
    """Runs a layer on a tensor that has a row for each pixel, and returns such a tensor."""

    def __init__(self, kernel: Callable[[FeatureMap], FeatureMap], hw: tuple[int, int]) -> None:
        self.kernel = kernel
        self._hw = hw

    def __call__(self, x: Tensor) -> Tensor:
        return as_tiles(self.kernel(FeatureMap(x, self._hw))).tensor
