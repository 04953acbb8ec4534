"""The depthwise convolution with its bias, SiLU and mean, on each of SceneSeg's shapes with that layer's weights."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tt_sceneseg.backends.base import EXACT, Backend
from tt_sceneseg.contract.case import Verdicts
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, Trial, variant
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.probes.encoder_shapes import LIMIT, SLOW, STOCK_LIMIT, distinct
from tt_sceneseg.reference.config import LAYERS, Layer
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.stock.layers import Spatial
from tt_sceneseg.tt.stock.plain import PlainDepthwise

MEAN_LIMIT = 1e-3  # the sum reads 11 bits of each value


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    """The smallest fill no tile and no band."""
    yield Depthwise(context, LAYERS["mbconv00.depthwise"], (7, 9), smallest=True)
    yield Depthwise(context, LAYERS["mbconv03.depthwise"], (7, 9), smallest=True)
    for block, hw in distinct(context, lambda each: (each.layers["depthwise"].shape, each.layers["depthwise"].stride)):
        yield Depthwise(context, block.layers["depthwise"], hw)


class Depthwise(Case):
    def __init__(self, context: Context, layer: Layer, hw: tuple[int, int], smallest: bool = False) -> None:
        self.context, self.layer, self.hw, self.smallest = context, layer, hw, smallest
        self.id = f"c{layer.outputs}_k{layer.shape[-1]}_s{layer.stride}_{hw[0]}x{hw[1]}"
        self.output_hw = layer.output_hw(hw)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        x = rng.standard_normal((1, 1, math.prod(self.hw), self.layer.outputs), np.float32)
        return [Input(x, "bfloat16", memory="l1")]

    def reference(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = to_rows(SceneSeg(self.context.weights).layer(self.layer, from_rows(x, self.hw)))
        return y, y.mean(2, keepdims=True)

    @variant(max_rel_err=STOCK_LIMIT, expensive=SLOW)
    def stock(self, backend: Backend) -> Callable:
        convolve = Spatial(self.layer, self.context.weights[self.layer.key], EXACT, None)

        def call(x: Tensor) -> tuple[Tensor, Tensor]:
            y = convolve(FeatureMap(x, self.hw)).tensor
            return y, backend.mean_of_rows(y)

        return call

    @variant(max_rel_err=LIMIT, expensive=SLOW)
    def plain(self, backend: Backend) -> Callable:
        return PlainDepthwise(*self.context.weights[self.layer.key], self.hw, self.layer.stride)

    @variant(max_rel_err=LIMIT, programs=1, faster=True)
    def kernel(self, backend: Backend) -> Callable:
        return DepthwiseKernel(*self.context.weights[self.layer.key], self.hw, self.layer.stride, FAST[self.layer.key])

    def checks(self, trial: Trial) -> Verdicts:
        """A pixel too many or too few moves the mean by less than the limit against float64."""
        if trial.variant == "kernel":
            y, mean = trial.output
            gap = np.abs(mean - y.mean(2, keepdims=True, dtype=np.float64)).max() / np.abs(mean).max()
            yield "mean", None if gap <= MEAN_LIMIT else f"the mean is {gap:.3g} of its range from that of the map"
