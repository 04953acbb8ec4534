"""A linear layer whose weights and activations may each be split into two bf16 terms."""

from functools import reduce

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware.formats import Dtype, Tensor
from tt_sceneseg.tt.common.terms import split_terms

ACTIVATIONS = (None, "silu", "sigmoid", "gelu", "relu")


class Linear:
    """Computes `activation(x @ weight.T + bias)` by one matmul for each pair of terms, except low times low.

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
        if activation not in ACTIVATIONS:
            raise ValueError(f"{name}: unknown activation {activation!r}")
        if np.ndim(weight) != 2 or np.shape(bias) != (len(weight),):
            raise ValueError(
                f"{name}: expected weight (out, in) and bias (out,), not {np.shape(weight)} and {np.shape(bias)}"
            )
        self.weight = np.asarray(weight, np.float32)
        self.bias = np.asarray(bias, np.float32)
        self.activation = activation
        self.output_dtype = output_dtype
        self.weight_terms = weight_terms
        self.act_terms = act_terms
        self.name = name
        self.epi = epi

        terms = split_terms(self.weight.T, self.bias[None], weight_terms)
        self._weights = [Constant(weight_term, "bfloat16") for weight_term, _ in terms]
        if epi:
            self._biases = [Constant(self.bias[None])]
        else:
            self._biases = [Constant(bias_term, "bfloat16") for _, bias_term in terms]

    def __call__(self, x: Tensor) -> Tensor:
        ops = backend_of(x)
        weights = [ops.constant(weight) for weight in self._weights]
        biases = [ops.constant(bias) for bias in self._biases]
        high = ops.cast(x, "bfloat16")

        is_lone_matmul = not self.epi and self.weight_terms == self.act_terms == 1
        fused_activation = self.activation if is_lone_matmul else None
        summands = []
        for term, weight in enumerate(weights):
            fused_bias = None if self.epi else biases[term]
            summands.append(ops.linear(high, weight, fused_bias, fused_activation))
        if self.act_terms == 2:
            # Both are cast first: ttnn subtracts mixed formats in TF32, which would lose most of the low term.
            low = ops.subtract(ops.cast(x, "float32"), ops.cast(high, "float32"), "bfloat16")
            summands.append(ops.linear(low, weights[0]))
        if self.epi:
            summands += biases

        y = summands.pop()
        if summands:  # the last addition also applies the activation
            y = ops.add(reduce(ops.add, summands), y, self.activation)
        return y if self.output_dtype == "float32" else ops.cast(y, self.output_dtype)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        for constant in self._weights + self._biases:
            constant.resident.clear()
