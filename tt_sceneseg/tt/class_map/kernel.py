"""The class of each pixel, on the device, so that a byte a pixel comes back and not a padded row of logits."""

import math
from pathlib import Path

import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.reference.config import CLASSES
from tt_sceneseg.tt.common.programs import FACE, item_bytes, require_map


class ClassMapKernel:
    """From tiled logits to uint8 of shape (1, 1, H, W), row-major in DRAM. A tie goes to the lowest class."""

    def __init__(self, hw: tuple[int, int]) -> None:
        self._hw, self._source = hw, source(Path(__file__).parent / "class_map.cpp")

    def __call__(self, logits: Tensor) -> Tensor:
        return backend_of(logits).fused(self, logits)

    def on_tensix(self, logits: Tensor) -> Tensor:
        (height, width), dtype = self._hw, require_map(logits, math.prod(self._hw), len(CLASSES), "the logits")
        faces = math.ceil(width / FACE) + 1
        scratch = Buffer(dtype, math.ceil(faces / 4) + math.ceil(width / TILE**2))
        program = Program(
            reader=f"constexpr uint32_t SIDE = 0;\n{self._source}",
            writer=f"constexpr uint32_t SIDE = 1;\n{self._source}",
            buffers={"reader_scratch": scratch, "writer_scratch": scratch},
            constants={"HEIGHT": height, "WIDTH": width, "ROW_FACES": faces, "ITEM_BYTES": item_bytes(dtype)},
            cores=min(height, backend_of(logits).cores),
        )
        return program.launch(
            logits=logits, classes=empty(logits.device(), (1, 1, height, width), "uint8", "row_major")
        )

    def on_torch(self, logits: torch.Tensor) -> torch.Tensor:
        require_map(logits, math.prod(self._hw), len(CLASSES), "the logits")
        return logits.argmax(-1).to(torch.uint8).reshape(1, 1, *self._hw)
