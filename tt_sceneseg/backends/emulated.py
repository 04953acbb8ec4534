"""torch with a device's rounding, which predicts a plan's error. docs/precision.md says what it leaves out."""

import torch
from torch import Tensor

from tt_sceneseg.backends.rounding import OPERAND_BITS, Multiply, cut, kept_weights, product
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.hardware.formats import Dtype, Fidelity


class EmulatedBackend(TorchBackend):
    """The `cpu` backend, but whatever goes through a device's matrix unit loses the bits that it would lose there."""

    def weights(self, weights: Tensor, dtype: Dtype, fidelity: Fidelity) -> Tensor:
        return kept_weights(weights, dtype, fidelity)

    def affine(self, multiply: Multiply, x: Tensor, weight: Tensor, bias: Tensor | None, fidelity: Fidelity) -> Tensor:
        sums = product(multiply, x, weight, fidelity)
        if bias is None:
            return sums
        # ttnn packs the sums, and reads them back as an operand to add the bias.
        return cut(sums, OPERAND_BITS) + cut(bias, OPERAND_BITS)

    def mean_of_rows(self, x: Tensor) -> Tensor:
        return torch.mean(cut(x, OPERAND_BITS), -2, keepdim=True).to(x.dtype)
