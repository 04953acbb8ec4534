"""torch with a device's rounding, which predicts a plan's error. docs/precision.md says what it leaves out."""

from collections.abc import Callable

import torch
from torch import Tensor

from tt_sceneseg.backends.rounding import OPERAND_BITS, cut, kept_weights, product
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.hardware.formats import Dtype, Fidelity


class EmulatedBackend(TorchBackend):
    def weights(self, weights: Tensor, dtype: Dtype, fidelity: Fidelity) -> Tensor:
        return kept_weights(weights, dtype, fidelity)

    def affine(
        self,
        multiply: Callable[[Tensor, Tensor], Tensor],
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        fidelity: Fidelity,
    ) -> Tensor:
        """ttnn packs the sums, and reads them back as an operand to add the bias."""
        y = product(multiply, x, weight, fidelity)
        return y if bias is None else cut(y, OPERAND_BITS) + cut(bias, OPERAND_BITS)

    def mean_of_rows(self, x: Tensor) -> Tensor:
        return torch.mean(cut(x, OPERAND_BITS), -2, keepdim=True).to(x.dtype)
