"""Makes seeded weights for the real architecture. They segment nothing, but their activations have a realistic size.

Stored results know these weights by their hash. Any change to the draws, their order or the arithmetic makes other
weights, and needs a new `assets.STAND_IN_FILE` and `assets.IMAGENET_FILE`.
"""

import cv2
import numpy as np
import torch

from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, LAYERS, SHIPPED_SAMPLE, Layer
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.reference.parameters import LayerWeights, Weights, scaled_by_output

RESIDUAL_BRANCH_KEYS = {block.layers["project"].key for block in BLOCKS if block.residual}
LOGITS_KEY = list(LAYERS)[-1]

FILTER_NOISE = 0.4  # of a filter's random taps together, beside its main tap of about 1
BIAS_DEVIATION = 0.3
BIAS_BEFORE_ACTIVATION = 0.5
RESIDUAL_BRANCH_GAIN = 0.25
# A channel is scaled by a mix of its own variance and its layer's, so that a nearly constant one is not blown up.
OWN_VARIANCE_WEIGHT = 0.8
LAYER_VARIANCE_WEIGHT = 0.2


def stand_in_weights(given: Weights | None = None) -> Weights:
    """Draw each layer that is not given, and scale and centre it on the shipped sample as a trained BatchNorm would."""
    frame = np.asarray(cv2.imread(str(SHIPPED_SAMPLE)))
    height, width = INPUT_HW
    image = normalise(cv2.resize(frame, (width, height)), "bgr").float()
    network = _Calibrating(dict(given or {}))
    with torch.no_grad():
        network(image)
    return network.weights


class _Calibrating(SceneSeg):
    """A network that makes up the weights that it lacks when the forward pass reaches their layer."""

    weights: dict[str, LayerWeights]

    def affine(self, layer: Layer, x: torch.Tensor) -> torch.Tensor:
        if layer.key in self.weights:
            return super().affine(layer, x)
        rng = np.random.default_rng(list(layer.key.encode()))
        weight = _drawn_weight(layer, rng)
        bias = _drawn_bias(layer, rng)
        self.weights[layer.key] = LayerWeights(weight, np.zeros(layer.outputs, np.float32))
        unscaled_output = super().affine(layer, x)
        self.weights[layer.key] = _calibrated(layer, weight, bias, unscaled_output)
        return super().affine(layer, x)


def _drawn_weight(layer: Layer, rng: np.random.Generator) -> np.ndarray:
    """Draw a layer's weight.

    Purely random filters amplify a small error from layer to layer, as trained ones do not. So each filter mostly
    passes its centre on, and an upsampling filter mostly copies.
    """
    weight = rng.standard_normal(layer.shape, np.float32)
    if layer.kind == "linear":
        return weight
    kernel = layer.shape[-1]
    weight *= FILTER_NOISE / kernel
    main_tap = rng.standard_normal((*layer.shape[:2], 1, 1), np.float32)
    if layer.groups > 1:
        main_tap = np.sign(main_tap)
    if layer.kind == "upsample":
        weight += main_tap
    else:
        weight[:, :, kernel // 2, kernel // 2] += main_tap[:, :, 0, 0]
    return weight


def _drawn_bias(layer: Layer, rng: np.random.Generator) -> np.ndarray:
    if layer.key == LOGITS_KEY:  # centred logits give every class a part of the frame
        return np.zeros(layer.outputs, np.float32)
    bias = BIAS_DEVIATION * rng.standard_normal(layer.outputs, np.float32)
    return bias + BIAS_BEFORE_ACTIVATION if layer.activation else bias


def _calibrated(layer: Layer, weight: np.ndarray, bias: np.ndarray, output: torch.Tensor) -> LayerWeights:
    """Scale and centre a layer so that its output lies near its bias, given its output with no bias."""
    if output[0, 0].numel() == 1:  # a channel of one value has no statistics of its own
        gains = np.full(layer.outputs, _coarse(output.square().mean().rsqrt()))
        return LayerWeights(scaled_by_output(layer, weight, gains), bias)
    variance, mean = torch.var_mean(output, (0, 2, 3))
    gains = _coarse((OWN_VARIANCE_WEIGHT * variance + LAYER_VARIANCE_WEIGHT * variance.mean()).rsqrt())
    if layer.key in RESIDUAL_BRANCH_KEYS:
        gains = gains * RESIDUAL_BRANCH_GAIN
    return LayerWeights(scaled_by_output(layer, weight, gains), bias - _coarse(mean) * gains)


def _coarse(values: torch.Tensor) -> np.ndarray:
    """Round a measured figure to few bits, so that the last bits of a CPU's arithmetic seldom change the weights."""
    return values.bfloat16().float().numpy()
