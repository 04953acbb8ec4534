"""What the model's own programs share."""

from pathlib import Path

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import TILE, TILE_BYTES, Constant, Dtype, Layout, Tensor
from tt_sceneseg.backends.cpp import source
from tt_sceneseg.backends.program import Program

KERNELS = Path(__file__).with_name("kernels")
FACE = 16


def program_of(files: str) -> Program:
    """The `*` in `files` stands for each kernel's role."""
    reader, compute, writer = (source(KERNELS / files.replace("*", role)) for role in ("reader", "compute", "writer"))
    return Program(reader, compute, writer)


def item_bytes(dtype: Dtype) -> int:
    return TILE_BYTES[dtype] // TILE**2


def bias_vectors(bias: np.ndarray) -> Constant:
    """The vector unit takes four rows of a tile at a time."""
    return Constant(np.tile(np.asarray(bias, np.float32), (4, 1)))


def require_map(x: Tensor, pixels: int, channels: int, what: str, layout: Layout = "tile") -> Dtype:
    """Returns its type. A program of our own would silently misread any other tensor."""
    ops = backend_of(x)
    if tuple(x.shape) != (1, 1, pixels, channels):
        raise ValueError(f"{what} must have shape {(1, 1, pixels, channels)}, not {tuple(x.shape)}")
    if (dtype := ops.dtype_of(x)) not in ("float32", "bfloat16"):
        raise ValueError(f"{what} must be float32 or bfloat16, not {dtype}")
    ops.require(x, dtype, layout, what)
    return dtype
