"""What each number format and each fidelity keeps of a value, in torch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tt_sceneseg.hardware.formats import Dtype, Fidelity

Multiply = Callable[[Tensor, Tensor], Tensor]  # a product that is linear in both operands, such as a matmul


class OperandBits(NamedTuple):
    """How many significant bits the matrix unit takes from an operand."""

    first_pass: int
    all_passes: int


# In a matmul or a convolution, the activations are on the left and the weights on the right.
LEFT_BITS = OperandBits(first_pass=7, all_passes=11)
RIGHT_BITS = OperandBits(first_pass=5, all_passes=10)
OPERAND_BITS = 11  # of a float32 value that is read back for the matrix unit
FLOAT32_BITS = 24

# In bfloat8_b, a run of values has one exponent in common, and each value has a sign and a short magnitude.
RUN_LENGTH = 16
MAGNITUDE_BITS = 7
LARGEST_MAGNITUDE = 2**MAGNITUDE_BITS - 1
SMALLEST_UNIT_EXPONENT = -133


def cut(x: Tensor, bits: int) -> Tensor:
    """Keep so many significant bits of each value, and drop the rest."""
    last_kept_bit = 1 << (FLOAT32_BITS - bits)
    return (x.float().view(torch.int32) & -last_kept_bit).view(torch.float32)


def rounded(x: Tensor, bits: int) -> Tensor:
    """Round each value to so many significant bits. A tie goes away from zero."""
    half_of_last_kept_bit = 1 << (FLOAT32_BITS - bits - 1)
    return cut((x.float().view(torch.int32) + half_of_last_kept_bit).view(torch.float32), bits)


def as_bfloat8_b(x: Tensor) -> Tensor:
    """Round to what bfloat8_b holds, and return that in float32. The runs lie along the last axis."""
    width = x.shape[-1]
    runs = F.pad(x.float(), (0, -width % RUN_LENGTH)).unflatten(-1, (-1, RUN_LENGTH))
    largest_exponent = torch.frexp(runs.abs().amax(-1, keepdim=True)).exponent
    unit = torch.exp2((largest_exponent - MAGNITUDE_BITS).clamp(min=SMALLEST_UNIT_EXPONENT).float())
    units = (runs / unit).round().clamp(-LARGEST_MAGNITUDE, LARGEST_MAGNITUDE)
    values = units * unit + 0.0  # adding zero turns -0 into 0
    return values.flatten(-2)[..., :width].contiguous()


def stored(x: Tensor, dtype: Dtype) -> Tensor:
    """Round to a storage format. torch has no bfloat8_b, so float32 holds its values."""
    if dtype == "bfloat8_b":
        return as_bfloat8_b(x)
    return x.to(getattr(torch, dtype))


def kept_weights(weights: Tensor, dtype: Dtype, fidelity: Fidelity) -> Tensor:
    """Round weights to the nearest values that the matrix unit multiplies whole.

    Left to itself the unit cuts them, which shrinks every layer's output.
    """
    if fidelity == "LoFi":
        weights = rounded(weights, RIGHT_BITS.first_pass)
    elif dtype == "float32":  # the other formats have fewer bits than the unit takes
        weights = rounded(weights, RIGHT_BITS.all_passes)
    return stored(weights, dtype).float()


def product(multiply: Multiply, left: Tensor, right: Tensor, fidelity: Fidelity) -> Tensor:
    """Multiply with the bits that a fidelity takes from each operand.

    LoFi multiplies the high bits of both. HiFi2 adds the right's low bits, HiFi3 the left's, and HiFi4 low times low.
    """
    if fidelity == "HiFi4":
        return multiply(cut(left, LEFT_BITS.all_passes), cut(right, RIGHT_BITS.all_passes))
    left_high = cut(left, LEFT_BITS.first_pass)
    right_high = cut(right, RIGHT_BITS.first_pass)
    if fidelity == "LoFi":
        return multiply(left_high, right_high)
    two_passes = multiply(left_high, cut(right, RIGHT_BITS.all_passes))
    if fidelity == "HiFi2":
        return two_passes
    left_low = cut(left, LEFT_BITS.all_passes) - left_high
    return two_passes + multiply(left_low, right_high)
