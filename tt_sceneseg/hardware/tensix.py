"""The arithmetic of the Tensix matrix unit, on the host. It has been held to ttsim, and not to silicon."""

from typing import NamedTuple

import numpy as np

from tt_sceneseg.hardware.formats import TILE

P150_GRID = (11, 10)  # the width and height of the cores that its firmware leaves for programs
PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
GROUP = 8  # so many neighbouring products along K are aligned and summed together
GROUPS_PER_INSTRUCTION = 2
MAX_SHIFT = 14  # an alignment by this many bits leaves nothing of any product
NO_EXPONENT = -(2**12)  # of a zero, which takes no part in the alignment
CHUNK = 2**16  # products at a time: few enough to stay in the CPU's cache

# A float32
FRACTION_BITS = 23
SIGNIFICANT_BITS = FRACTION_BITS + 1
EXPONENT_BITS = 8
EXPONENT_BIAS = 127
MIN_EXPONENT = -126

# The unit keeps 11 bits of an operand, and a pass multiplies one slice of each operand. The left one is cut into its
# high 7 bits and its low 4. The right one is cut into two slices of 5 bits, and its last bit is not used.
KEPT_FRACTION_BITS = 10
LEFT_HIGH_BITS = 7
LEFT_LOW_BITS = 4
RIGHT_SLICE_BITS = 5
PRODUCT_FRACTION_BITS = 10  # of the product of two high slices
HIGH, LOW = range(2)
SLICES_BY_PASS = ((HIGH, HIGH), (HIGH, LOW), (LOW, HIGH), (LOW, LOW))  # of the left operand, and of the right


class Fields(NamedTuple):
    """Float32 values taken apart, with the bits that the unit keeps of them."""

    sign: np.ndarray
    exponent: np.ndarray
    mantissa: np.ndarray  # with its leading one


class Operand(NamedTuple):
    """A matrix as the unit sees it. K is the first axis of each array, and the other two are the output's."""

    exponent: np.ndarray
    slices: tuple[np.ndarray, np.ndarray]  # HIGH and LOW, with their signs


def matmul(a: np.ndarray, b: np.ndarray, fidelity: str = "HiFi4") -> np.ndarray:
    """Return what the matrix unit returns for float32 (M, K) times (K, N), with a float32 accumulator.

    Operands keep 11 bits, and each pass of the fidelity multiplies one slice of each. Along K, the products of a group
    of 8 are aligned to the largest exponent among them, and the bits that this shifts out are the unit's usual error.
    """
    a = np.asarray(a, np.float32)
    b = np.asarray(b, np.float32)
    _require_valid(a, b, fidelity)
    padding = -len(b) % TILE
    a = np.pad(a, ((0, 0), (0, padding)))
    b = np.pad(b, ((0, padding), (0, 0)))

    right = _right_operand(b)
    columns = b.shape[1]
    result = np.zeros((len(a), columns), np.float32)
    rows_at_a_time = max(1, CHUNK // (GROUP * max(columns, 1)))
    for top in range(0, len(a), rows_at_a_time):
        rows = slice(top, top + rows_at_a_time)
        result[rows] = _multiply(_left_operand(a[rows]), right, PASSES[fidelity])
    return result


def _require_valid(a: np.ndarray, b: np.ndarray, fidelity: str) -> None:
    if fidelity not in PASSES:
        raise ValueError(f"fidelity must be one of {', '.join(PASSES)}, not {fidelity!r}")
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"expected shapes (M, K) and (K, N), not {a.shape} and {b.shape}")
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise ValueError("the matrix unit has no NaN or infinity, so the operands must be finite")


def _fields(values: np.ndarray) -> Fields:
    """Take float32 values apart. Denormals count as zero."""
    bits = np.ascontiguousarray(values).view(np.int32)
    biased_exponent = _low_bits(bits >> FRACTION_BITS, EXPONENT_BITS).astype(np.int16)
    is_normal = biased_exponent > 0
    fraction = _low_bits(bits >> (FRACTION_BITS - KEPT_FRACTION_BITS), KEPT_FRACTION_BITS)
    leading_one = 1 << KEPT_FRACTION_BITS
    return Fields(
        sign=np.sign(bits).astype(np.int16),
        exponent=np.where(is_normal, biased_exponent - EXPONENT_BIAS, NO_EXPONENT).astype(np.int16),
        mantissa=np.where(is_normal, leading_one | fraction, 0).astype(np.int16),
    )


def _left_operand(a: np.ndarray) -> Operand:
    sign, exponent, mantissa = _fields(a.T[:, :, None])
    high = mantissa >> LEFT_LOW_BITS
    low = _low_bits(mantissa, LEFT_LOW_BITS) << (LEFT_HIGH_BITS - LEFT_LOW_BITS)  # as wide as the high slice
    return Operand(exponent, (sign * high, sign * low))


def _right_operand(b: np.ndarray) -> Operand:
    sign, exponent, mantissa = _fields(b[:, None, :])
    used = mantissa >> 1
    high = used >> RIGHT_SLICE_BITS
    low = _low_bits(used, RIGHT_SLICE_BITS)
    return Operand(exponent, (sign * high, sign * low))


def _low_bits(values: np.ndarray, count: int) -> np.ndarray:
    return values & ((1 << count) - 1)


def _multiply(left: Operand, right: Operand, passes: int) -> np.ndarray:
    """Multiply in the unit's own order: tile by tile along K, pass by pass, and two groups to an instruction."""
    depth, rows, _ = left.exponent.shape
    columns = right.exponent.shape[2]
    groups = TILE // GROUP
    by_group = (groups, GROUP, rows, columns)
    total = np.zeros((rows, columns))
    for tile_start in range(0, depth, TILE):
        tile = slice(tile_start, tile_start + TILE)
        exponents = (left.exponent[tile] + right.exponent[tile]).reshape(by_group)
        largest_exponent = exponents.max(axis=1)
        shift = np.minimum(largest_exponent[:, None] - exponents, MAX_SHIFT)
        half = (1 << shift) >> 1  # of the last bit that the shift keeps

        for left_slice, right_slice in SLICES_BY_PASS[:passes]:
            products = (left.slices[left_slice][tile] * right.slices[right_slice][tile]).reshape(by_group)
            # A negative product takes one off its half, so that magnitudes are what rounds half up.
            aligned = (products + half - ((products < 0) & (half > 0))) >> shift
            group_sums = aligned.sum(axis=1, dtype=np.int16)

            group_exponents = largest_exponent.astype(np.int32)
            if left_slice == LOW:
                group_exponents -= LEFT_HIGH_BITS
            if right_slice == LOW:
                group_exponents -= RIGHT_SLICE_BITS
            for first_group in range(0, groups, GROUPS_PER_INSTRUCTION):
                pair = slice(first_group, first_group + GROUPS_PER_INSTRUCTION)
                total = _accumulate(total, group_sums[pair], group_exponents[pair])
    return total


def _accumulate(total: np.ndarray, group_sums: np.ndarray, group_exponents: np.ndarray) -> np.ndarray:
    """Add two groups' sums to the total, as one instruction does.

    All three are first rounded to 24 bits below the largest of their exponents, and then their sum to a float32.
    """
    _, exponent_above_total = np.frexp(total)
    total_exponent = np.where(total == 0, NO_EXPONENT, exponent_above_total - 1)
    largest_exponent = np.maximum(group_exponents.max(axis=0), total_exponent)
    unit_exponent = np.maximum(largest_exponent, MIN_EXPONENT) - FRACTION_BITS

    sums_in_units = np.ldexp(group_sums.astype(np.float64), group_exponents - PRODUCT_FRACTION_BITS - unit_exponent)
    total_in_units = np.ldexp(total, -unit_exponent)
    units = np.floor(sums_in_units + 0.5).sum(axis=0) + _round_half_away(total_in_units)

    fraction, exponent = np.frexp(units)
    mantissa = _round_half_away(fraction * 2**SIGNIFICANT_BITS)
    return np.ldexp(mantissa, exponent - SIGNIFICANT_BITS + unit_exponent)


def _round_half_away(values: np.ndarray) -> np.ndarray:
    return np.trunc(values + np.copysign(0.5, values))
