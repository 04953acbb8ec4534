"""Computes GEGLU as one Tensix program."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer, Program

FOLDER = Path(__file__).parent
BUFFERED_INPUT_TILES = 4  # two pairs of a value and a gate, so that one is read while the other is computed


class GegluKernel:
    """Multiplies the first half of the last axis by the exact GELU of the second.

    Each half must be a whole number of tiles wide. The output's tiles are dealt out to the cores one by one.
    """

    def on_tensix(self, x: Tensor) -> Tensor:
        backend_of(x).require(x, "float32", "tile", "GEGLU's input")
        *leading_sizes, width = x.shape
        half_width = width // 2
        output_tiles = math.prod(x.padded_shape) // (2 * TILE * TILE)
        grid_cores = math.prod(grid_of(x.device()))
        program = Program(
            reader=source(FOLDER / "geglu_reader.cpp"),
            compute=source(FOLDER / "geglu_compute.cpp"),
            writer=source(FOLDER / "geglu_writer.cpp"),
            buffers={"halves": Buffer("float32", BUFFERED_INPUT_TILES), "out": Buffer("float32")},
            constants={
                "OUTPUT_TILES": output_tiles,
                "TILES_PER_HALF": half_width // TILE,
                "BYTES_PER_TILE": TILE_BYTES["float32"],
            },
            cores=min(output_tiles, grid_cores),
        )
        return program.launch(x=x, y=empty(x.device(), (*leading_sizes, half_width)))

    def on_torch(self, x: torch.Tensor) -> torch.Tensor:
        value, gate = x.chunk(2, -1)
        return value * F.gelu(gate)
