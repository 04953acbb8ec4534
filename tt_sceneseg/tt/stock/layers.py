"""The model's layers on the backend's own ops, each at its precision."""

import math

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant, Conv, Precision, Tiling
from tt_sceneseg.hardware.formats import Memory
from tt_sceneseg.reference.config import Layer
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.layers import FeatureMap


class Pointwise:
    """A linear layer or a 1 x 1 convolution, as one matmul over the pixels."""

    def __init__(
        self, weight: np.ndarray, bias: np.ndarray, activation: str | None, precision: Precision, memory: Memory
    ) -> None:
        self._weight = Constant(weight.reshape(len(weight), -1).T, precision.weights, fidelity=precision.fidelity)
        self._bias, self._activation, self._precision, self._memory = (
            Constant(bias[None]),
            activation,
            precision,
            memory,
        )

    def __call__(self, x: FeatureMap) -> FeatureMap:
        ops = backend_of(x.tensor).placed(None, self._memory)
        weight, bias = ops.constant(self._weight), ops.constant(self._bias)
        return FeatureMap(ops.linear(x.tensor, weight, bias, self._activation, precision=self._precision), x.hw)


class Spatial:
    def __init__(self, layer: Layer, weights: LayerWeights, precision: Precision, tiling: Tiling | None) -> None:
        pad, stride = layer.shape[-1] // 2, (layer.stride, layer.stride)
        self._conv = Conv(
            *weights,
            stride,
            (pad, pad, pad, pad),
            groups=layer.groups,
            activation=layer.activation,
            precision=precision,
            tiling=tiling,
        )

    def __call__(self, x: FeatureMap) -> FeatureMap:
        return FeatureMap(backend_of(x.tensor).conv2d(x.tensor, self._conv, 1, x.hw), self._conv.output_hw(x.hw))


class Upsample:
    """A 2 x 2, stride 2 transposed convolution: one matmul makes each pixel's four children, which are then sorted."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, precision: Precision) -> None:
        by_child = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))
        self._children, self._channels = Pointwise(by_child, np.tile(bias, 4), None, precision, "dram"), len(bias)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        ops, (height, width) = backend_of(x.tensor), x.hw
        y = ops.reshape(ops.relayout(self._children(x).tensor, "row_major"), (height, width, 2, 2 * self._channels))
        y = ops.reshape(ops.permute(y, (0, 2, 1, 3)), (1, 1, 4 * height * width, self._channels))
        return FeatureMap(ops.relayout(y, "tile"), (2 * height, 2 * width))


def stock_layer(
    layer: Layer, weights: LayerWeights, precision: Precision, memory: Memory, tiling: Tiling | None
) -> Pointwise | Spatial | Upsample:
    if layer.kind == "upsample":
        return Upsample(*weights, precision)
    if math.prod(layer.shape[2:]) == 1:
        return Pointwise(*weights, layer.activation, precision, memory)
    return Spatial(layer, weights, precision, tiling)
