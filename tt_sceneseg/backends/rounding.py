"""What each number format and each fidelity keeps of a value, in torch."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tt_sceneseg.hardware.formats import Dtype, Fidelity

# Significant bits that the matrix unit takes from its two operands: in the first phase, and in all of them.
# In a matmul or a convolution the activations are on the left.
LEFT_BITS, RIGHT_BITS = (7, 11), (5, 10)
OPERAND_BITS = 11  # of a float32 value that is read back for the matrix unit


def cut(x: Tensor, bits: int) -> Tensor:
    return (x.float().view(torch.int32) & -(1 << 24 - bits)).view(torch.float32)


def rounded(x: Tensor, bits: int) -> Tensor:
    return cut((x.float().view(torch.int32) + (1 << 23 - bits)).view(torch.float32), bits)


def as_bfloat8_b(x: Tensor) -> Tensor:
    """In float32. Each run of 16 along the last axis shares its largest exponent, and keeps a sign and 7 bits."""
    runs = F.pad(x.float(), (0, -x.shape[-1] % 16)).unflatten(-1, (-1, 16))
    step = torch.exp2((torch.frexp(runs.abs().amax(-1, keepdim=True)).exponent - 7).clamp(min=-133).float())
    return ((runs / step).round().clamp(-127, 127) * step + 0.0).flatten(-2)[..., : x.shape[-1]].contiguous()


def stored(x: Tensor, dtype: Dtype) -> Tensor:
    """torch has no bfloat8_b, so float32 holds its values."""
    return as_bfloat8_b(x) if dtype == "bfloat8_b" else x.to(getattr(torch, dtype))


def kept_weights(weights: Tensor, dtype: Dtype, fidelity: Fidelity) -> Tensor:
    """The nearest that the matrix unit multiplies whole. Left to itself it cuts, which shrinks every layer's output."""
    if fidelity == "LoFi" or dtype == "float32":
        weights = rounded(weights, RIGHT_BITS[fidelity != "LoFi"])
    return stored(weights, dtype).float()


def product(multiply: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor, fidelity: Fidelity) -> Tensor:
    """`multiply` is linear in both. HiFi2 adds the right's low bits, HiFi3 the left's, and HiFi4 low times low."""
    left_high, left_all = (cut(left, bits) for bits in LEFT_BITS)
    right_high, right_all = (cut(right, bits) for bits in RIGHT_BITS)
    total = multiply(left_all if fidelity == "HiFi4" else left_high, right_high if fidelity == "LoFi" else right_all)
    return total + multiply(left_all - left_high, right_high) if fidelity == "HiFi3" else total
