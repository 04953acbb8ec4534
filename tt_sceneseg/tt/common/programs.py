"""Helpers for building and launching the model's own Tensix programs."""

import math
from pathlib import Path

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Layout, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.program import Program

FACE = 16  # a tile is four faces of FACE x FACE values
VECTOR_ROWS = 4  # the vector unit takes this many rows of a face at a time


def program_of(pattern: Path) -> Program:
    """Return the program whose three kernels are in the files that `pattern` names. Its `*` stands for the role."""

    def kernel(role: str) -> str:
        return source(pattern.with_name(pattern.name.replace("*", role)))

    return Program(reader=kernel("reader"), compute=kernel("compute"), writer=kernel("writer"))


def on_both_sides(path: Path) -> Program:
    """Return the program whose reader and writer both run this file. Its constant SIDE tells them apart."""
    text = source(path)
    return Program(reader=f"constexpr uint32_t SIDE = 0;\n{text}", writer=f"constexpr uint32_t SIDE = 1;\n{text}")


def item_bytes(dtype: Dtype) -> int:
    """Return the size of one value of this type."""
    return TILE_BYTES[dtype] // TILE**2


def round_up(count: int, multiple: int) -> int:
    """Return the first multiple of `multiple` that is at least `count`."""
    return count + -count % multiple


def fewest_parts(count: int, most_parts: int) -> int:
    """Return into how many parts to cut `count` things: the fewest whose longest is as short as with `most_parts`."""
    longest = math.ceil(count / most_parts)
    return math.ceil(count / longest)


def bias_vectors(bias: np.ndarray) -> Constant:
    """Return a float32 bias with its row repeated, so that it fills whole vectors of the vector unit."""
    return Constant(np.tile(np.asarray(bias, np.float32), (VECTOR_ROWS, 1)))


def require_map(x: Tensor, pixels: int, channels: int, what: str, layout: Layout = "tile") -> Dtype:
    """Check that `x` is a float32 or bf16 map of this size and layout, and return its type.

    A program of our own would silently misread any other tensor. `what` names the tensor in the error.
    """
    ops = backend_of(x)
    shape = (1, 1, pixels, channels)
    if tuple(x.shape) != shape:
        raise ValueError(f"{what} must have shape {shape}, not {tuple(x.shape)}")
    dtype = ops.dtype_of(x)
    if dtype not in ("float32", "bfloat16"):
        raise ValueError(f"{what} must be float32 or bfloat16, not {dtype}")
    ops.require(x, dtype, layout, what)
    return dtype
