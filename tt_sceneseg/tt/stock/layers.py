"""The model's layers on the backend's own ops, each at the precision that its plan gives it."""

import math

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant, Conv, Precision, Tiling
from tt_sceneseg.hardware.formats import Memory
from tt_sceneseg.reference.config import Layer
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.common.feature_map import FeatureMap

CHILDREN = 4  # the pixels that an upsampling makes of one


class Pointwise:
    """Runs a linear layer or a 1 x 1 convolution, as one matmul over the pixels."""

    def __init__(
        self, weight: np.ndarray, bias: np.ndarray, activation: str | None, precision: Precision, memory: Memory
    ) -> None:
        matrix = weight.reshape(len(weight), -1).T
        self._weight = Constant(matrix, precision.weights, fidelity=precision.fidelity)
        self._bias = Constant(bias[None])
        self._activation = activation
        self._precision = precision
        self._memory = memory

    def __call__(self, x: FeatureMap) -> FeatureMap:
        ops = backend_of(x.tensor).placed(None, self._memory)
        weight = ops.constant(self._weight)
        bias = ops.constant(self._bias)
        y = ops.linear(x.tensor, weight, bias, self._activation, precision=self._precision)
        return FeatureMap(y, x.hw)


class Spatial:
    """Runs a convolution whose window is larger than one pixel, padded by half of that window."""

    def __init__(self, layer: Layer, weights: LayerWeights, precision: Precision, tiling: Tiling | None) -> None:
        pad = layer.shape[-1] // 2
        self._conv = Conv(
            weights.weight,
            weights.bias,
            stride=(layer.stride, layer.stride),
            padding=(pad, pad, pad, pad),
            groups=layer.groups,
            activation=layer.activation,
            precision=precision,
            tiling=tiling,
        )

    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = backend_of(x.tensor).conv2d(x.tensor, self._conv, 1, x.hw)
        return FeatureMap(y, self._conv.output_hw(x.hw))


class Upsample:
    """Runs a 2 x 2 transposed convolution at stride 2.

    One matmul makes each pixel's four children, side by side. They are then sorted into the rows of the larger image.
    """

    def __init__(self, weight: np.ndarray, bias: np.ndarray, precision: Precision) -> None:
        by_child = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))
        self._children = Pointwise(by_child, np.tile(bias, CHILDREN), None, precision, "dram")
        self._channels = len(bias)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        ops = backend_of(x.tensor)
        height, width = x.hw
        y = ops.relayout(self._children(x).tensor, "row_major")
        y = ops.reshape(y, (height, width, 2, 2 * self._channels))  # each pixel's upper pair, and its lower pair
        y = ops.permute(y, (0, 2, 1, 3))  # each row's upper pairs, and then its lower pairs
        y = ops.reshape(y, (1, 1, CHILDREN * height * width, self._channels))
        return FeatureMap(ops.relayout(y, "tile"), (2 * height, 2 * width))


def stock_layer(
    layer: Layer, weights: LayerWeights, precision: Precision, memory: Memory, tiling: Tiling | None
) -> Pointwise | Spatial | Upsample:
    """Build the stock form of a layer."""
    if layer.kind == "upsample":
        return Upsample(*weights, precision)
    window_pixels = math.prod(layer.shape[2:])
    if window_pixels == 1:
        return Pointwise(*weights, layer.activation, precision, memory)
    return Spatial(layer, weights, precision, tiling)
