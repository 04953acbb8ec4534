"""Checks the depthwise convolution with its bias, SiLU and mean, on each of SceneSeg's shapes with its own weights."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np

from tt_sceneseg.backends.base import EXACT, Backend, Precision
from tt_sceneseg.contract.case import Verdicts
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, Size, Trial, variant
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE
from tt_sceneseg.probes.encoder_shapes import LIMIT, ON_A_SIMULATOR, STOCK_LIMIT, distinct_blocks
from tt_sceneseg.reference.config import LAYERS, Block, Layer
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.common.programs import FACE
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.stock.layers import Spatial
from tt_sceneseg.tt.stock.plain import PlainDepthwise
from tt_sceneseg.tt.weight_rounding import widened

MEAN_LIMIT = 1e-3  # of the mean's range; the kernel's sum reads 11 bits of each value
SMALLEST_HW = (7, 9)  # fills neither a tile nor a band of rows
FEWEST_CORES = 110  # of a p150; each face of channels needs one
MOST_DRAWN_VALUES = 2**18  # of a map, so that a simulator is done with it in seconds


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield Depthwise(context, LAYERS["mbconv00.depthwise"], SMALLEST_HW, smallest=True)
    yield Depthwise(context, LAYERS["mbconv03.depthwise"], SMALLEST_HW, smallest=True)
    for block, hw in distinct_blocks(context, _shape_of):
        yield Depthwise(context, block.layers["depthwise"], hw)


def scan(context: Context, size: Size) -> Case:
    """Draw a map, and one of the windows and strides that the kernel takes."""
    channels = size("channels", FACE, FEWEST_CORES * FACE, multiple=FACE)
    most_pixels = MOST_DRAWN_VALUES // channels
    height = size("height", 1, min(140, most_pixels))
    width = size("width", 1, min(140, most_pixels // height))
    window = 2 * size("radius", 1, 2) + 1
    layer = replace(
        LAYERS["mbconv00.depthwise"], shape=(channels, 1, window, window), stride=size("stride", 1, 2), groups=channels
    )
    return DrawnDepthwise(context, layer, (height, width))


def _shape_of(block: Block) -> Hashable:
    layer = block.layers["depthwise"]
    return layer.shape, layer.stride


class Depthwise(Case):
    """One depthwise layer on a random bf16 map. Each variant returns the output map and the mean of its pixels."""

    timed = ONLY_ON_A_DEVICE

    def __init__(self, context: Context, layer: Layer, hw: tuple[int, int], smallest: bool = False) -> None:
        self.context = context
        self.layer = layer
        self.hw = hw
        self.smallest = smallest
        self.id = f"c{layer.outputs}_k{layer.shape[-1]}_s{layer.stride}_{hw[0]}x{hw[1]}"
        self.output_hw = layer.output_hw(hw)

    @property
    def weights(self) -> LayerWeights:
        return self.context.weights[self.layer.key]

    @property
    def precision(self) -> Precision:
        return widened(self.context.weights, FAST)[self.layer.key]

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        x = rng.standard_normal((1, 1, math.prod(self.hw), self.layer.outputs), np.float32)
        return [Input(x, "bfloat16", memory="l1")]

    def reference(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = to_rows(SceneSeg({self.layer.key: self.weights}).layer(self.layer, from_rows(x, self.hw)))
        return y, y.mean(2, keepdims=True)

    @variant(max_rel_err=STOCK_LIMIT, expensive=ON_A_SIMULATOR)
    def stock(self, backend: Backend) -> Callable:
        convolve = Spatial(self.layer, self.weights, EXACT, None)

        def call(x: Tensor) -> tuple[Tensor, Tensor]:
            y = convolve(FeatureMap(x, self.hw)).tensor
            return y, backend.mean_of_rows(y)

        return call

    @variant(max_rel_err=LIMIT, expensive=ON_A_SIMULATOR)
    def plain(self, backend: Backend) -> Callable:
        return PlainDepthwise(*self.weights, self.hw, self.layer.stride)

    @variant(max_rel_err=LIMIT, programs=1, faster=("stock", "plain"))
    def kernel(self, backend: Backend) -> Callable:
        return DepthwiseKernel(*self.weights, self.hw, self.layer.stride, self.precision)

    def checks(self, trial: Trial) -> Verdicts:
        """Hold the kernel's mean to the mean of its own map.

        A pixel too many or too few moves the mean by less than the limit against float64.
        """
        if trial.variant != "kernel":
            return
        y, mean = trial.output
        mean_of_map = y.mean(2, keepdims=True, dtype=np.float64)
        gap = np.abs(mean - mean_of_map).max() / np.abs(mean).max()
        yield "mean", None if gap <= MEAN_LIMIT else f"the mean is {gap:.3g} of its range from that of the map"


class DrawnDepthwise(Depthwise):
    """A drawn shape, with random weights."""

    @property
    def precision(self) -> Precision:
        return FAST[self.layer.key]

    @property
    def weights(self) -> LayerWeights:
        draw = self.context.rng(self.id, "weights").standard_normal
        window = self.layer.shape[-1]
        return LayerWeights(draw(self.layer.shape, np.float32) / window, draw(self.layer.outputs, np.float32))
