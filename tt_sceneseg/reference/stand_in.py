"""Seeded weights for the real architecture. They segment nothing; their activations have a realistic size."""

import cv2
import numpy as np
import torch

from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, LAYERS, SHIPPED_SAMPLE, Layer
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.reference.parameters import LayerWeights, Weights

BRANCHES = {block.layers["project"].key for block in BLOCKS if block.residual}
LOGITS = list(LAYERS)[-1]


def stand_in_weights() -> Weights:
    """Draw each layer, then scale and centre it on the shipped sample as a trained BatchNorm would."""
    network = _Calibrating({})
    with torch.no_grad():
        frame = np.asarray(cv2.imread(str(SHIPPED_SAMPLE)))
        network(normalise(cv2.resize(frame, INPUT_HW[::-1]), "bgr").float())
    return network.weights


def _coarse(values: torch.Tensor) -> np.ndarray:
    """Few bits of a measured figure, so that the last bits of a CPU's arithmetic seldom change the weights."""
    return values.bfloat16().float().numpy()


class _Calibrating(SceneSeg):
    """Makes up each layer's weights when the forward pass reaches it."""

    weights: dict[str, LayerWeights]

    def affine(self, layer: Layer, x: torch.Tensor) -> torch.Tensor:
        rng = np.random.default_rng(list(layer.key.encode()))
        weight = rng.standard_normal(layer.shape, np.float32)
        if len(layer.shape) == 4:
            # Purely random filters amplify a small error from layer to layer, as trained ones do not. So each
            # mostly passes its centre on, and an upsampling filter mostly copies.
            main = rng.standard_normal((*layer.shape[:2], 1, 1), np.float32)
            weight *= 0.4 / layer.shape[-1]
            taps = slice(None) if layer.kind == "upsample" else slice(layer.shape[-1] // 2, layer.shape[-1] // 2 + 1)
            weight[:, :, taps, taps] += np.sign(main) if layer.groups > 1 else main
        self.weights[layer.key] = LayerWeights(weight, np.zeros(layer.outputs, np.float32))
        y = super().affine(layer, x)
        bias = 0.3 * rng.standard_normal(layer.outputs, np.float32) + 0.5 * bool(layer.activation)
        if y[0, 0].numel() == 1:  # one value a channel, so no statistics of its own
            gain = np.full(layer.outputs, _coarse(y.square().mean().rsqrt()))
        else:
            variance, mean = torch.var_mean(y, (0, 2, 3))
            gain = _coarse((0.8 * variance + 0.2 * variance.mean()).rsqrt()) * (0.25 if layer.key in BRANCHES else 1)
            bias = bias * (layer.key != LOGITS) - _coarse(mean) * gain  # centred logits give every class its share
        along_outputs = [-1 if axis == (layer.kind == "upsample") else 1 for axis in range(weight.ndim)]
        self.weights[layer.key] = LayerWeights(weight * gain.reshape(along_outputs), bias)
        return super().affine(layer, x)
