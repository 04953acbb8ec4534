"""From the pixel-stick canvas to row pages. ttnn's own reshape does not take uint8."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer, Program


@dataclass(eq=False)
class CanvasRows:
    height: int
    width: int

    def on_tensix(self, canvas: Tensor) -> Tensor:
        backend_of(canvas).require(canvas, "uint8", "row_major", "the canvas")
        program = Program(
            reader=source(Path(__file__).parent / "canvas_rows.cpp"),
            buffers={
                "sticks": Buffer("uint8", math.ceil(64 * self.width / 1024)),
                "packed": Buffer("uint8", math.ceil(3 * self.width / 1024)),
            },
            constants={"HEIGHT": self.height, "WIDTH": self.width},
            cores=min(self.height, math.prod(grid_of(canvas.device()))),
        )
        rows = empty(canvas.device(), (1, 1, self.height, 3 * self.width), "uint8", "row_major")
        return program.launch(canvas=canvas, rows=rows)

    def on_torch(self, canvas: torch.Tensor) -> torch.Tensor:
        return canvas.reshape(1, 1, self.height, -1)
