"""The weights in memory: a weight and a bias for each layer."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class LayerWeights(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


Weights = Mapping[str, LayerWeights]


def fold_batch_norm(
    layer: LayerWeights, scale: np.ndarray, shift: np.ndarray, mean: np.ndarray, variance: np.ndarray, eps: float
) -> LayerWeights:
    gain = scale / np.sqrt(variance.astype(np.float64) + eps)
    return LayerWeights(layer.weight * gain[:, None, None, None], (layer.bias - mean) * gain + shift)
