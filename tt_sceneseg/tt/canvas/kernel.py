"""Turns the pixel-stick canvas into row pages. It takes a kernel, because ttnn's own reshape does not take uint8."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import TILE_BYTES, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer, Program

PIXEL_BYTES = 3
STICK_BYTES = 64  # what a pixel takes in L1, since a read from DRAM must land on this alignment


@dataclass(eq=False)
class CanvasRows:
    """Turns uint8 of shape (1, 1, H * W, 3) into (1, 1, H, W * 3). Both are row-major."""

    height: int
    width: int

    def on_tensix(self, canvas: Tensor) -> Tensor:
        backend_of(canvas).require(canvas, "uint8", "row_major", "the canvas")
        device = canvas.device()
        row_bytes = PIXEL_BYTES * self.width
        program = Program(
            reader=source(Path(__file__).with_name("canvas_rows.cpp")),
            buffers={"sticks": _byte_buffer(STICK_BYTES * self.width), "packed": _byte_buffer(row_bytes)},
            constants={"HEIGHT": self.height, "WIDTH": self.width, "STICK_BYTES": STICK_BYTES},
            cores=min(self.height, math.prod(grid_of(device))),
        )
        rows = empty(device, (1, 1, self.height, row_bytes), "uint8", "row_major")
        return program.launch(canvas=canvas, rows=rows)

    def on_torch(self, canvas: torch.Tensor) -> torch.Tensor:
        return canvas.reshape(1, 1, self.height, -1)


def _byte_buffer(size: int) -> Buffer:
    return Buffer("uint8", math.ceil(size / TILE_BYTES["uint8"]))
