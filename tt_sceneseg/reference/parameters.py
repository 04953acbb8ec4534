"""Holds the weights in memory: a weight and a bias for each layer."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tt_sceneseg.reference.config import Layer


class LayerWeights(NamedTuple):
    """The arrays of one layer. The weight has the shape that torch gives it."""

    weight: np.ndarray
    bias: np.ndarray


class BatchNorm(NamedTuple):
    """The arrays of a BatchNorm, in the order of ONNX's inputs."""

    scale: np.ndarray
    shift: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


Weights = Mapping[str, LayerWeights]


def fold_batch_norm(conv: LayerWeights, norm: BatchNorm, eps: float) -> LayerWeights:
    """Return the weights of one convolution that does what this convolution and the BatchNorm behind it do."""
    gain = norm.scale / np.sqrt(norm.variance.astype(np.float64) + eps)
    return LayerWeights(conv.weight * gain[:, None, None, None], (conv.bias - norm.mean) * gain + norm.shift)


def scaled_by_output(layer: Layer, weight: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Multiply a layer's weight by one gain for each output channel."""
    shape = [1] * weight.ndim
    shape[layer.output_axis] = -1
    return weight * gains.reshape(shape)
