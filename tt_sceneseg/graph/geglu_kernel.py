"""GEGLU as one Tensix program."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer, Program

KERNELS = Path(__file__).with_name("kernels")


class GegluKernel:
    """The first half of the last axis times the exact GELU of the second. Each half must be whole tiles wide."""

    def on_tensix(self, x: Tensor) -> Tensor:
        backend_of(x).require(x, "float32", "tile", "GEGLU's input")
        *leading, width = x.shape
        tiles = math.prod(x.padded_shape) // (2 * TILE * TILE)
        reader, compute, writer = (source(KERNELS / f"geglu_{role}.cpp") for role in ("reader", "compute", "writer"))
        program = Program(
            reader,
            compute,
            writer,
            buffers={"halves": Buffer("float32", 4), "out": Buffer("float32")},
            constants={"TILES": tiles, "HALF_TILES": width // (2 * TILE)},
            cores=min(tiles, math.prod(grid_of(x.device()))),
        )
        return program.launch(x=x, y=empty(x.device(), (*leading, width // 2)))

    def on_torch(self, x: torch.Tensor) -> torch.Tensor:
        value, gate = x.chunk(2, -1)
        return value * F.gelu(gate)
