"""Picks each pixel's class on the device, so that one byte a pixel comes back and not a padded row of logits."""

import math
from dataclasses import replace
from pathlib import Path

import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Tensor
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer
from tt_sceneseg.reference.config import CLASSES
from tt_sceneseg.tt.common.programs import FACE, item_bytes, on_both_sides, require_map
from tt_sceneseg.tt.planes.kernel import require_planes

TILE_FACES = (TILE // FACE) ** 2


class ClassMapKernel:
    """Turns logits, in tiles or in planes, into uint8 of shape (1, 1, H, W) in DRAM. A tie goes to the lowest class."""

    def __init__(self, hw: tuple[int, int], reads_planes: bool = False) -> None:
        self._hw = hw
        self._reads_planes = reads_planes
        self._program = on_both_sides(Path(__file__).with_name("class_map.cpp"))

    def __call__(self, logits: Tensor) -> Tensor:
        return backend_of(logits).fused(self, logits)

    def on_tensix(self, logits: Tensor) -> Tensor:
        dtype = self._checked_dtype(logits)
        height, width = self._hw
        row_faces = math.ceil(width / FACE) + 1  # an image row may start in the middle of a face
        tiles_for_faces = math.ceil(row_faces / TILE_FACES)
        tiles_for_classes = math.ceil(width / TILE_BYTES["uint8"])
        scratch = Buffer(dtype, tiles_for_faces + tiles_for_classes)
        program = replace(
            self._program,
            buffers={"reader_scratch": scratch, "writer_scratch": scratch},
            constants={
                "HEIGHT": height,
                "WIDTH": width,
                "ROW_FACES": row_faces,
                "ITEM_BYTES": item_bytes(dtype),
                "READS_PLANES": self._reads_planes,
            },
            cores=min(height, backend_of(logits).cores),
        )
        classes = empty(logits.device(), (1, 1, height, width), "uint8", "row_major")
        return program.launch(logits=logits, classes=classes)

    def on_torch(self, logits: torch.Tensor) -> torch.Tensor:
        self._checked_dtype(logits)
        return logits.argmax(-1).to(torch.uint8).reshape(1, 1, *self._hw)

    def _checked_dtype(self, logits: Tensor) -> Dtype:
        if self._reads_planes:
            return require_planes(logits, self._hw, len(CLASSES), "the logits")
        return require_map(logits, math.prod(self._hw), len(CLASSES), "the logits")
