"""A bias that the matrix unit adds: it is two more rows of the weights, which meet ones in place of activations."""

import torch

from tt_sceneseg.backends import rounding
from tt_sceneseg.hardware.formats import Dtype, Fidelity


def bias_terms(bias: torch.Tensor, dtype: Dtype, fidelity: Fidelity) -> torch.Tensor:
    """Split a bias of shape (..., outputs) into (..., 2, outputs): what the matrix unit keeps of it, and the rest."""
    high = rounding.kept_weights(bias, dtype, fidelity)
    low = rounding.kept_weights(bias - high, dtype, fidelity)
    return torch.stack([high, low], dim=-2)
