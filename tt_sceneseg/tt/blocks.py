"""SceneSeg's blocks after the stem, on the backend's ops. Tensors are float32, which the matrix unit reads as TF32."""

import math
from functools import partial

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant, Conv, Tensor
from tt_sceneseg.reference.config import CONTEXT_HW, Block, Layer
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.tt.layers import FeatureMap, Linear
from tt_sceneseg.tt.sek import SEKernel
from tt_sceneseg.tt.slots import Slots


def se_layers(w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray) -> tuple[Linear, Linear]:
    """The stock squeeze-and-excitation MLP: two terms for weights and activations, and a float32 epilogue."""
    fc1 = Linear(w1.reshape(len(w1), -1), b1, "silu", weight_terms=2, act_terms=2, name="fc1", epi=True)
    return fc1, Linear(w2.reshape(len(w2), -1), b2, "sigmoid", weight_terms=2, act_terms=2, name="fc2", epi=True)


class Pointwise:
    """A linear layer or a 1 x 1 convolution, as one matmul over the pixels."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, activation: str | None) -> None:
        self._weight, self._bias = Constant(weight.reshape(len(weight), -1).T), Constant(bias[None])
        self._activation = activation

    def __call__(self, x: FeatureMap) -> FeatureMap:
        ops = backend_of(x.tensor)
        return FeatureMap(
            ops.linear(x.tensor, ops.constant(self._weight), ops.constant(self._bias), self._activation), x.hw
        )


class Spatial:
    def __init__(self, layer: Layer, weight: np.ndarray, bias: np.ndarray) -> None:
        pad, stride = layer.shape[-1] // 2, (layer.stride, layer.stride)
        self._conv = Conv(weight, bias, stride, (pad, pad, pad, pad), groups=layer.groups, activation=layer.activation)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        return FeatureMap(backend_of(x.tensor).conv2d(x.tensor, self._conv, 1, x.hw), self._conv.output_hw(x.hw))


class Upsample:
    """A 2 x 2, stride 2 transposed convolution: one matmul makes each pixel's four children, which are then sorted."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        self._children = Pointwise(weight.transpose(2, 3, 1, 0).reshape(-1, len(weight)), np.tile(bias, 4), None)
        self._channels = len(bias)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        ops, (height, width) = backend_of(x.tensor), x.hw
        y = ops.reshape(ops.relayout(self._children(x).tensor, "row_major"), (height, width, 2, 2 * self._channels))
        y = ops.reshape(ops.permute(y, (0, 2, 1, 3)), (1, 1, 4 * height * width, self._channels))
        return FeatureMap(ops.relayout(y, "tile"), (2 * height, 2 * width))


def _build(layer: Layer, weights: Weights) -> Pointwise | Spatial | Upsample:
    if layer.kind == "upsample":
        return Upsample(*weights[layer.key])
    if math.prod(layer.shape[2:]) == 1:
        return Pointwise(*weights[layer.key], layer.activation)
    return Spatial(layer, *weights[layer.key])


def _squeeze(x: Tensor) -> Tensor:
    return backend_of(x).mean_of_rows(x)


def _scale(x: Tensor, gate: Tensor) -> Tensor:
    return backend_of(x).multiply(x, gate)


class TtBlock:
    def __init__(self, block: Block, weights: Weights, se_kernel: bool, slots: Slots) -> None:
        self._block, self._slots = block, slots
        layers = dict(block.layers)
        if block.kind == "mbconv":
            self._fc1, self._fc2 = se_layers(*weights[layers.pop("fc1").key], *weights[layers.pop("fc2").key])
            self._fused = SEKernel(self._fc1, self._fc2) if se_kernel else None
        self._layers = {role: _build(layer, weights) for role, layer in layers.items()}

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        ops, kind = backend_of(x.tensor), self._block.kind
        if kind == "mbconv":
            y = self._step("depthwise", self._step("expand", x))
            slot = partial(self._slots.run, block=self._block, hw=y.hw)
            gate = slot("gate", self._gate, slot("squeeze", _squeeze, y.tensor))
            y = self._step("project", FeatureMap(slot("scale", _scale, y.tensor, gate), y.hw))
            return FeatureMap(ops.add(x.tensor, y.tensor), y.hw) if self._block.residual else y
        if kind == "context":
            if x.hw != CONTEXT_HW:
                raise ValueError(f"the context block takes a {CONTEXT_HW} map, from a 320x640 frame, not {x.hw}")
            row = self._chain("fc", FeatureMap(ops.mean_of_rows(x.tensor), (1, 1))).tensor
            y = self._chain("conv", FeatureMap(ops.permute(row, (0, 1, 3, 2)), CONTEXT_HW))
            return FeatureMap(ops.add(ops.multiply(y.tensor, x.tensor), x.tensor), x.hw)
        x = self._step("upsample", x)
        if skip is not None:
            x = FeatureMap(ops.add(x.tensor, self._chain("skip", skip).tensor), x.hw)
        return self._chain("conv", x)

    def _gate(self, row: Tensor) -> Tensor:
        return self._fused(row) if self._fused else self._fc2(self._fc1(row))

    def _step(self, role: str, x: FeatureMap) -> FeatureMap:
        """A layer that is a slot, if this block has it."""
        if role not in self._layers:
            return x
        layer, hw = self._layers[role], x.hw
        y = self._slots.run(
            role, lambda tensor: layer(FeatureMap(tensor, hw)).tensor, x.tensor, block=self._block, hw=hw
        )
        return FeatureMap(y, self._block.layers[role].output_hw(hw))

    def _chain(self, roles: str, x: FeatureMap) -> FeatureMap:
        for role, layer in self._layers.items():
            if role.startswith(roles):
                x = layer(x)
        return x
