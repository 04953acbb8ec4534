"""The arithmetic of the Tensix matrix unit, on the host. Held against ttsim, and not against silicon."""

import numpy as np

PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
TILE, GROUP = 32, 8
NO_EXPONENT = -(2**12)  # of a zero, which takes no part in the alignment
CHUNK = 2**16  # products at a time: few enough to stay in the CPU's cache


def matmul(a: np.ndarray, b: np.ndarray, fidelity: str = "HiFi4") -> np.ndarray:
    """What the matrix unit returns for float32 (M, K) times (K, N), with a float32 accumulator.

    Operands keep 11 bits, and each fidelity phase multiplies one slice of each. Along K, the products of a group of
    8 are aligned to the largest exponent among them, and the bits that this shifts out are the unit's usual error.
    """
    a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
    if fidelity not in PASSES:
        raise ValueError(f"fidelity must be one of {', '.join(PASSES)}, not {fidelity!r}")
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"expected shapes (M, K) and (K, N), not {a.shape} and {b.shape}")
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise ValueError("the matrix unit has no NaN or infinity, so the operands must be finite")
    spare = -len(b) % TILE
    a, b = np.pad(a, ((0, 0), (0, spare))), np.pad(b, ((0, spare), (0, 0)))
    exponent, mantissa, sign = _fields(b[:, None, :])
    right = exponent, [sign * (mantissa >> 6), sign * (mantissa >> 1 & 31)]
    result = np.zeros((len(a), b.shape[1]), np.float32)
    rows = max(1, CHUNK // (GROUP * max(b.shape[1], 1)))
    for top in range(0, len(a), rows):
        exponent, mantissa, sign = _fields(a[top : top + rows].T[:, :, None])
        left = exponent, [sign * (mantissa >> 4), sign * ((mantissa & 15) << 3)]
        result[top : top + rows] = _rows_times(left, right, PASSES[fidelity])
    return result


Operand = tuple[np.ndarray, list[np.ndarray]]  # exponents, and the signed high and low slices; K comes first


def _fields(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bits = np.ascontiguousarray(values).view(np.int32)
    biased = (bits >> 23 & 0xFF).astype(np.int16)
    mantissa = np.where(biased > 0, bits >> 13 & 0x3FF | 0x400, 0).astype(np.int16)  # denormals count as zero
    return np.where(biased > 0, biased - 127, NO_EXPONENT).astype(np.int16), mantissa, np.sign(bits).astype(np.int16)


def _rows_times(left: Operand, right: Operand, phases: int) -> np.ndarray:
    (left_exponent, left_slices), (right_exponent, right_slices) = left, right
    shape = (TILE // GROUP, GROUP, left_exponent.shape[1], right_exponent.shape[2])
    total = np.zeros(shape[2:])
    for start in range(0, len(left_exponent), TILE):
        k = slice(start, start + TILE)
        exponents = (left_exponent[k] + right_exponent[k]).reshape(shape)
        largest = exponents.max(axis=1)
        shift = np.minimum(largest[:, None] - exponents, 14)
        half = (1 << shift) >> 1
        for phase in range(phases):
            products = (left_slices[phase >> 1][k] * right_slices[phase & 1][k]).reshape(shape)
            # A negative product takes one off its half, so that magnitudes are what rounds half up.
            aligned = (products + half - ((products < 0) & (half > 0))) >> shift
            sums = aligned.sum(axis=1, dtype=np.int16)
            exponent = largest.astype(np.int32) - 5 * (phase & 1) - 7 * (phase >> 1)
            for pair in (slice(0, 2), slice(2, 4)):
                total = _accumulate(total, sums[pair], exponent[pair])
    return total


def _accumulate(total: np.ndarray, sums: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """One instruction adds two group sums. All three are first rounded to 24 bits below the largest exponent."""
    own = np.where(total == 0, NO_EXPONENT, np.frexp(total)[1] - 1)
    unit = np.maximum(np.maximum(exponents.max(axis=0), own), -126) - 23
    added = np.floor(np.ldexp(sums.astype(np.float64), exponents - 10 - unit) + 0.5).sum(axis=0)
    fraction, exponent = np.frexp(added + _round_half_away(np.ldexp(total, -unit)))
    return np.ldexp(_round_half_away(fraction * 2**24), exponent - 24 + unit)


def _round_half_away(values: np.ndarray) -> np.ndarray:
    return np.trunc(values + np.copysign(0.5, values))
