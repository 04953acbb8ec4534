"""The squeeze-and-excitation MLP on stock ops: at the precision of our kernel, and at its fastest."""

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.tt.stock.linear import Linear


def se_layers(w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray) -> tuple[Linear, Linear]:
    """Return the MLP's two layers, with two terms for weights and for activations, and a float32 epilogue."""
    fc1 = Linear(w1.reshape(len(w1), -1), b1, "silu", weight_terms=2, act_terms=2, name="fc1", epi=True)
    fc2 = Linear(w2.reshape(len(w2), -1), b2, "sigmoid", weight_terms=2, act_terms=2, name="fc2", epi=True)
    return fc1, fc2


class PlainSE:
    """Runs the MLP as fast as stock ops can: two bf16 `linear` calls with fused bias and activation."""

    def __init__(self, fc1: Linear, fc2: Linear) -> None:
        # With whole tiles of hidden units, ttnn need not clear the hidden row's padding on every call.
        spare_units = -len(fc1.bias) % TILE
        spare_columns = ((0, 0), (0, spare_units))
        w1 = np.pad(fc1.weight.T, spare_columns)
        b1 = np.pad(fc1.bias[None], spare_columns)
        w2 = np.pad(fc2.weight, spare_columns).T
        b2 = fc2.bias[None]
        self._parameters = [Constant(array, "bfloat16") for array in (w1, b1, w2, b2)]

    def __call__(self, x: Tensor) -> Tensor:
        ops = backend_of(x)
        w1, b1, w2, b2 = map(ops.constant, self._parameters)
        hidden = ops.placed(None, "l1").linear(x, w1, b1, "silu", fast=True)
        return ops.linear(hidden, w2, b2, "sigmoid", fast=True)
