"""Finds the layers whose output suffers when their weights are rounded. docs/precision.md has the method."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch

from tt_sceneseg.backends.rounding import stored
from tt_sceneseg.hardware.formats import Dtype
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, SHIPPED_SAMPLE, Layer, size_after
from tt_sceneseg.reference.network import ACTIVATIONS, PIXEL_AXES, SceneSeg, normalise
from tt_sceneseg.reference.parameters import LayerWeights, Weights
from tt_sceneseg.tt.precision_plan import PrecisionPlan, Preset, choices

# The error that each type may cause, as a fraction of the spread of a layer's output. Two thirds of this is usual.
TOLERATED: dict[Dtype, float] = {"bfloat16": 0.003, "bfloat8_b": 0.02}
WIDER: dict[Dtype, Dtype] = {"bfloat16": "float32", "bfloat8_b": "bfloat16"}
DECODER_CORNER = (2, 4)  # of the decoder's input. The whole of it would take ten seconds


class Hurt(NamedTuple):
    """A layer whose weights need more bits than its plan gives them."""

    key: str
    dtype: Dtype
    error: float

    @property
    def can_be_widened(self) -> bool:
        """A convolution after the encoder has no room for float32 in L1."""
        return self.dtype == "bfloat8_b" or not self.key.startswith(("context.conv", "decoder"))


class _Measured(NamedTuple):
    weights: Weights
    plan: PrecisionPlan
    layers: list[Hurt]


_latest: list[_Measured] = []  # holds one. Weights cannot be hashed, and a process builds many models of the same


def hurt_layers(weights: Weights, plan: PrecisionPlan) -> list[Hurt]:
    """Return the layers whose error on the shipped frame is more than their type usually causes."""
    if not (_latest and _latest[0].weights is weights and _latest[0].plan == plan):
        errors = _errors(weights, plan)
        layers = [Hurt(key, plan[key].weights, error) for key, error in errors.items()]
        _latest[:] = [_Measured(weights, plan, [layer for layer in layers if layer.error > TOLERATED[layer.dtype]])]
    return _latest[0].layers


def widened(weights: Weights, plan: PrecisionPlan) -> PrecisionPlan:
    """Return the plan with the next wider type for the weights of each hurt layer that has room for it."""
    layers = [layer for layer in hurt_layers(weights, plan) if layer.can_be_widened]
    return {**plan, **{layer.key: replace(plan[layer.key], weights=WIDER[layer.dtype]) for layer in layers}}


def remarks(weights: Weights, preset: Preset) -> list[str]:
    """Tell the user which hurt layers a preset widens, and which it leaves."""
    if not any(precision.weights in TOLERATED for precision in preset.plan.values()):
        return []
    layers = hurt_layers(weights, preset.plan)
    wider = [layer for layer in layers if preset.widens and layer.can_be_widened]
    left = [layer for layer in layers if layer not in wider]
    lines = []
    if wider:
        lines.append(f"Rounding would hurt these layers, so their weights get a wider type: {_listed(wider)}.")
    if left:
        lines.append(f"Rounding hurts these layers, whose weights keep their type: {_listed(left)}.")
    return lines


def _listed(layers: list[Hurt]) -> str:
    return ", ".join(f"{layer.key} ({layer.error:.2%} in {layer.dtype})" for layer in layers)


@torch.no_grad()
def _errors(weights: Weights, plan: PrecisionPlan) -> dict[str, float]:
    network = _Comparing(weights, plan)
    height, width = INPUT_HW
    frame = cv2.resize(np.asarray(cv2.imread(str(SHIPPED_SAMPLE))), (width, height))
    decoder = [block for block in BLOCKS if block.kind == "decoder"]
    maps = network.outputs(normalise(frame, "bgr").float(), BLOCKS[: -len(decoder)])

    hw = DECODER_CORNER
    x = _corner(maps["context"], hw)
    for block in decoder:
        hw = size_after([block], hw)
        x = network.block(block, x, _corner(maps[block.skip], hw) if block.skip else None)
    return network.errors


def _corner(image: torch.Tensor, hw: tuple[int, int]) -> torch.Tensor:
    height, width = hw
    return image[:, :, :height, :width]


class _Comparing(SceneSeg):
    """The float32 network, which also runs each layer with its weights rounded, and notes the difference."""

    def __init__(self, weights: Weights, plan: PrecisionPlan) -> None:
        super().__init__(weights)
        self.errors: dict[str, float] = {}
        self._plan = plan

    def layer(self, layer: Layer, x: torch.Tensor) -> torch.Tensor:
        y = super().layer(layer, x)
        is_planned = layer.key in self._plan and "weights" in choices(layer.key)
        if is_planned and self._plan[layer.key].weights in TOLERATED:
            rounded = SceneSeg({layer.key: self._rounded(layer.key)}).affine(layer, x)
            squared_error = (ACTIVATIONS[layer.activation](rounded) - y).square().mean()
            # What a map has to say lies in how its pixels differ. A large mean says nothing, and magnifies the error.
            spread = y.var(PIXEL_AXES).mean() if y.ndim == 4 else y.square().mean()
            self.errors[layer.key] = float((squared_error / spread).sqrt())
        return y

    def _rounded(self, key: str) -> LayerWeights:
        weight, bias = self.weights[key]
        outputs_last = torch.from_numpy(weight).movedim(0, -1)  # on a device, runs of outputs share an exponent
        return LayerWeights(stored(outputs_last, self._plan[key].weights).float().movedim(-1, 0).numpy(), bias)
