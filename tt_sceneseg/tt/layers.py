"""Stock layers on the backend's own ops. They are the baseline that the fused kernels are held to.

A term is a bf16 summand: two terms, the rounded value and its rounded remainder, carry about 16 bits.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware.formats import TILE, Dtype, Tensor
from tt_sceneseg.reference.config import channel_statistics


@dataclass(frozen=True)
class FeatureMap:
    tensor: Tensor  # (1, 1, pixels, channels)
    hw: tuple[int, int]


def bf16_terms(values: np.ndarray, terms: int) -> list[np.ndarray]:
    """float32 arrays of bf16 values, largest first, whose sum comes ever closer to `values`."""
    parts, rest = [], np.array(values, np.float32)
    for _ in range(terms):
        parts.append(torch.from_numpy(rest).bfloat16().float().numpy())
        rest = rest - parts[-1]
    return parts


def split_terms(weight: np.ndarray, bias: np.ndarray, terms: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """A layer as the sum of `terms` layers with bf16 weights and biases."""
    if terms < 1:
        raise ValueError(f"a layer needs at least one term, not {terms}")
    return list(zip(bf16_terms(weight, terms), bf16_terms(bias, terms), strict=True))


def stem_fold(weight: np.ndarray, bias: np.ndarray, order: str, hw: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The stem for raw uint8 pixels: its weights, and a bias map of one row for each output pixel.

    The network pads with zeros after it normalises. So a tap outside the image must not take the mean off, and the
    bias differs along the border.
    """
    mean, deviation = channel_statistics(order)
    scaled = weight.astype(np.float64) / deviation[:, None, None]
    positions = [np.arange(0, size, 2)[:, None] + np.arange(-1, 2) for size in hw]
    rows, columns = ((at >= 0) & (at < size) for at, size in zip(positions, hw, strict=True))
    bias_map = bias - np.einsum("ocij,c,yi,xj->yxo", scaled, mean, rows * 1.0, columns * 1.0, optimize=True)
    return (scaled / 255).astype(np.float32), bias_map.reshape(-1, len(bias)).astype(np.float32)


class Linear:
    """`activation(x @ weight.T + bias)` as one matmul for each pair of terms, except low times low.

    `epi` is short for epilogue: the products are summed first, and then a float32 bias and the activation are
    applied. Without it, each weight term's matmul takes its term of the bias, and a lone matmul the activation too.
    """

    def __init__(
        self,
        weight: np.ndarray,
        bias: np.ndarray,
        activation: str | None = None,
        output_dtype: Dtype = "float32",
        weight_terms: int = 1,
        act_terms: int = 1,
        name: str = "linear",
        epi: bool = False,
    ) -> None:
        if weight_terms not in (1, 2) or act_terms not in (1, 2):
            raise ValueError(f"{name}: weights and activations take 1 or 2 terms, not {weight_terms} and {act_terms}")
        if activation not in (None, "silu", "sigmoid", "gelu", "relu"):
            raise ValueError(f"{name}: unknown activation {activation!r}")
        if np.ndim(weight) != 2 or np.shape(bias) != (len(weight),):
            raise ValueError(
                f"{name}: expected weight (out, in) and bias (out,), not {np.shape(weight)} and {np.shape(bias)}"
            )
        self.weight, self.bias = np.asarray(weight, np.float32), np.asarray(bias, np.float32)
        self.activation, self.output_dtype, self.name, self.epi = activation, output_dtype, name, epi
        self.weight_terms, self.act_terms = weight_terms, act_terms
        terms = split_terms(self.weight.T, self.bias[None], weight_terms)
        self._weights = [Constant(term, "bfloat16") for term, _ in terms]
        self._biases = [Constant(self.bias[None])] if epi else [Constant(term, "bfloat16") for _, term in terms]

    def __call__(self, x: Tensor) -> Tensor:
        ops = backend_of(x)
        weights, biases = ([ops.constant(each) for each in group] for group in (self._weights, self._biases))
        high = ops.cast(x, "bfloat16")
        lone = not self.epi and self.weight_terms == self.act_terms == 1
        summands = [
            ops.linear(high, weight, None if self.epi else biases[term], self.activation if lone else None)
            for term, weight in enumerate(weights)
        ]
        if self.act_terms == 2:
            # ttnn subtracts mixed formats in TF32, which would lose most of the low term.
            low = ops.subtract(ops.cast(x, "float32"), ops.cast(high, "float32"), "bfloat16")
            summands.append(ops.linear(low, weights[0]))
        *others, last = summands + (biases if self.epi else [])
        y = ops.add(reduce(ops.add, others), last, self.activation) if others else last
        return y if self.output_dtype == "float32" else ops.cast(y, self.output_dtype)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        for constant in self._weights + self._biases:
            constant.resident.clear()


class PlainSE:
    """The fastest stock squeeze-and-excitation MLP: two bf16 `linear` calls with fused bias and activation."""

    def __init__(self, fc1: Linear, fc2: Linear) -> None:
        # With whole tiles of hidden units, ttnn need not clear the hidden row's padding on every call.
        spare = ((0, 0), (0, -len(fc1.bias) % TILE))
        arrays = np.pad(fc1.weight.T, spare), np.pad(fc1.bias[None], spare), np.pad(fc2.weight, spare).T, fc2.bias[None]
        self._parameters = [Constant(array, "bfloat16") for array in arrays]

    def __call__(self, x: Tensor) -> Tensor:
        ops = backend_of(x)
        w1, b1, w2, b2 = map(ops.constant, self._parameters)
        return ops.linear(ops.placed(None, "l1").linear(x, w1, b1, "silu", fast=True), w2, b2, "sigmoid", fast=True)
