"""The bits that are left in memory before a call, by which a value that was never written is known afterwards.

As float32 and as bfloat16 they are a signalling NaN. Arithmetic gives only quiet ones, even when it reads this.
"""

import numpy as np
from numpy.typing import DTypeLike

PATTERN = b"\xa5\xff"  # repeated
BFLOAT16_AS_FLOAT32 = 0xFFA50000  # numpy has no bfloat16, so that is how such a value is downloaded
TELLING_BYTES = 4  # a narrower whole number may have the pattern's bits by chance


def soiled(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Make an array whose bytes are the pattern."""
    array = np.empty(shape, dtype)
    content = array.reshape(-1).view(np.uint8)
    for offset, byte in enumerate(PATTERN):
        content[offset :: len(PATTERN)] = byte
    return array


def unwritten(output: np.ndarray) -> np.ndarray:
    """Find the values of a downloaded output that still hold the pattern."""
    unsigned = f"u{output.itemsize}"
    bits = np.ascontiguousarray(output).reshape(-1).view(unsigned)
    if output.dtype.kind != "f" and output.itemsize < TELLING_BYTES:
        return _in_runs(bits).reshape(output.shape)
    found = bits == soiled((1,), unsigned)
    if output.dtype == np.float32:
        found |= bits == BFLOAT16_AS_FLOAT32
    return found.reshape(output.shape)


def _in_runs(bits: np.ndarray) -> np.ndarray:
    """Find the narrow values that, with their neighbours, give enough of the pattern to tell."""
    run = soiled((TELLING_BYTES // bits.itemsize,), bits.dtype)
    if len(bits) < len(run):
        return np.zeros(len(bits), bool)
    windows = np.lib.stride_tricks.sliding_window_view(bits, len(run))
    starts = (windows == run).all(-1) | (windows == run[::-1]).all(-1)
    return np.convolve(starts, np.ones(len(run), bool))
