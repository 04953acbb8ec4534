"""The end of a folded decoder step as one Tensix program: its phases interleaved, skip link, bias and GELU."""

import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from tt_sceneseg.backends import backend_of, rounding
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware.formats import TILE, Dtype, Place, Tensor
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer
from tt_sceneseg.tt.common.programs import item_bytes, program_of, require_map

CHUNK_PIXELS = 8


class InterleaveKernel:
    """All its maps are row-major. `even` and `odd` have the output's rows of that parity, two pixels to one of theirs,
    with a pixel too many at each end of a row. `bias` is (3, 3, channels): top, inside, bottom by left, inside, right.
    """

    def __init__(self, bias: np.ndarray, hw: tuple[int, int], dtype: Dtype) -> None:
        self._bias, self._hw, self._dtype, self._channels = np.asarray(bias, np.float32), hw, dtype, bias.shape[-1]
        self._table = Constant(self._bias_of_chunks(), layout="row_major")
        self.program = program_of(Path(__file__).with_name("interleave_*.cpp"))

    def on_tensix(self, even: Tensor, odd: Tensor, skip: Tensor | None, place: Place = "dram") -> Tensor:
        self._check(even, odd, skip)
        if self._channels % TILE:
            raise ValueError(f"InterleaveKernel takes a multiple of {TILE} channels, not {self._channels}")
        ops, (height, width) = backend_of(even), self._hw
        tiles = math.ceil(CHUNK_PIXELS * self._channels / TILE**2)
        buffers = {name: Buffer(self._dtype, 2 * tiles) for name in ("phases", "skip", "out")}
        constants = {"HEIGHT": height, "WIDTH": width, "CHUNK_PIXELS": CHUNK_PIXELS, "CHUNK_TILES": tiles}
        constants |= {"PIXEL_BYTES": self._channels * item_bytes(self._dtype), "HAS_SKIP": skip is not None}
        program = replace(
            self.program,
            buffers=buffers | {"bias": Buffer("float32", 2 * tiles)},
            constants=constants,
            cores=min(ops.cores, height * math.ceil(width / CHUNK_PIXELS)),
        )
        y = empty(even.device(), (1, 1, height * width, self._channels), self._dtype, "row_major", place)
        return program.launch(
            even=even, odd=odd, skip=even if skip is None else skip, bias=ops.constant(self._table), y=y
        )

    def on_torch(
        self, even: torch.Tensor, odd: torch.Tensor, skip: torch.Tensor | None, place: Place = "dram"
    ) -> torch.Tensor:
        self._check(even, odd, skip)
        (height, width), bias = self._hw, torch.from_numpy(self._bias)
        rows = [each.reshape(height // 2, width + 2, -1)[:, 1:-1].float() for each in (even, odd)]
        y = torch.stack(rows, 1).reshape(height, width, -1)
        if skip is not None:
            y += skip.reshape(y.shape)
        for (row, down), (column, across) in product(enumerate([slice(1), slice(1, -1), slice(-1, None)]), repeat=2):
            y[down, across] += bias[row, column]
        return rounding.stored(F.gelu(y), self._dtype).reshape(1, 1, height * width, -1)

    def _bias_of_chunks(self) -> np.ndarray:
        """A row for each `Chunk::bias_kind` of kernels/interleave_layout.h."""
        table = np.broadcast_to(self._bias[:, 1, None, None, None], (3, 2, 2, CHUNK_PIXELS, self._channels)).copy()
        table[:, 1, :, 0] = self._bias[:, None, 0]
        table[:, :, 1, (self._hw[1] - 1) % CHUNK_PIXELS] = self._bias[:, None, 2]
        return table.reshape(12, -1)

    def _check(self, even: Tensor, odd: Tensor, skip: Tensor | None) -> None:
        height, width = self._hw
        of_phases = height // 2 * (width // 2 + 1), 2 * self._channels
        maps = {"even": (even, of_phases), "odd": (odd, of_phases), "skip": (skip, (height * width, self._channels))}
        for name, (x, (pixels, channels)) in maps.items():
            if (
                x is not None
                and require_map(x, pixels, channels, f"InterleaveKernel's {name}", "row_major") != self._dtype
            ):
                raise ValueError(f"InterleaveKernel's {name} must be {self._dtype}")
