"""What the model's own programs share."""

from pathlib import Path

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Layout, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.program import Program

FACE = 16


def program_of(files: Path) -> Program:
    """The `*` in the name of `files` stands for each kernel's role."""
    roles = ("reader", "compute", "writer")
    reader, compute, writer = (source(files.with_name(files.name.replace("*", role))) for role in roles)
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
