"""The end of a folded upsampling, as one Tensix program."""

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
# The three kinds of row or column, as indices into the bias, and the part of the image that each kind has.
FIRST, INNER, LAST = range(3)
PART_OF_KIND = {FIRST: slice(1), INNER: slice(1, -1), LAST: slice(-1, None)}


class InterleaveKernel:
    """Interleaves the even and the odd rows of a map, adds a skip link and a bias, and applies GELU.

    All its maps are row-major, and `hw` is the output's size. `even` and `odd` have the output's rows of that parity.
    One of their pixels is two of the output's, and their rows have one output pixel too many at each end. `bias` is
    (3, 3, channels): top, inside and bottom by left, inside and right.
    """

    def __init__(self, bias: np.ndarray, hw: tuple[int, int], dtype: Dtype) -> None:
        self._bias = np.asarray(bias, np.float32)
        self._hw = hw
        self._dtype = dtype
        self._channels = bias.shape[-1]
        self._table = Constant(self._bias_table(), layout="row_major")
        self.program = program_of(Path(__file__).with_name("interleave_*.cpp"))

    def on_tensix(self, even: Tensor, odd: Tensor, skip: Tensor | None, place: Place = "dram") -> Tensor:
        """Launch the program, which writes its output to `place`."""
        self._check(even, odd, skip)
        if self._channels % TILE:
            raise ValueError(f"InterleaveKernel takes a multiple of {TILE} channels, not {self._channels}")
        ops = backend_of(even)
        height, width = self._hw
        chunks = height * math.ceil(width / CHUNK_PIXELS)
        chunk_tiles = math.ceil(CHUNK_PIXELS * self._channels / TILE**2)
        two_chunks = Buffer(self._dtype, 2 * chunk_tiles)
        program = replace(
            self.program,
            buffers={
                "convolved": two_chunks,
                "skip": two_chunks,
                "out": two_chunks,
                "bias": Buffer("float32", 2 * chunk_tiles),
            },
            constants={
                "HEIGHT": height,
                "WIDTH": width,
                "CHUNK_PIXELS": CHUNK_PIXELS,
                "CHUNK_TILES": chunk_tiles,
                "PIXEL_BYTES": self._channels * item_bytes(self._dtype),
                "HAS_SKIP": skip is not None,
            },
            cores=min(ops.cores, chunks),
        )
        y = empty(even.device(), (1, 1, height * width, self._channels), self._dtype, "row_major", place)
        return program.launch(
            even=even,
            odd=odd,
            skip=even if skip is None else skip,  # the C++ names this tensor even if it reads none
            bias=ops.constant(self._table),
            y=y,
        )

    def on_torch(
        self, even: torch.Tensor, odd: torch.Tensor, skip: torch.Tensor | None, place: Place = "dram"
    ) -> torch.Tensor:
        """Compute the same in torch, where `place` means nothing."""
        self._check(even, odd, skip)
        height, width = self._hw
        trimmed = [rows.reshape(height // 2, width + 2, -1)[:, 1:-1].float() for rows in (even, odd)]
        y = torch.stack(trimmed, dim=1).reshape(height, width, -1)
        if skip is not None:
            y += skip.reshape(y.shape)
        bias = torch.from_numpy(self._bias)
        for row_kind, column_kind in product(PART_OF_KIND, repeat=2):
            y[PART_OF_KIND[row_kind], PART_OF_KIND[column_kind]] += bias[row_kind, column_kind]
        return rounding.stored(F.gelu(y), self._dtype).reshape(1, 1, height * width, -1)

    def _bias_table(self) -> np.ndarray:
        """Return the bias of a whole chunk, in a row for each `Chunk::bias_kind` of interleave_layout.h."""
        _, width = self._hw
        last_pixel = (width - 1) % CHUNK_PIXELS  # of the chunk at the right edge
        table = []
        for row_bias, at_left_edge, at_right_edge in product(self._bias, (False, True), (False, True)):
            chunk = np.tile(row_bias[INNER], (CHUNK_PIXELS, 1))
            if at_left_edge:
                chunk[0] = row_bias[FIRST]
            if at_right_edge:
                chunk[last_pixel] = row_bias[LAST]
            table.append(chunk.ravel())
        return np.stack(table)

    def _check(self, even: Tensor, odd: Tensor, skip: Tensor | None) -> None:
        height, width = self._hw
        pairs = (height // 2) * (width // 2 + 1)
        self._check_map("even", even, pairs, 2 * self._channels)
        self._check_map("odd", odd, pairs, 2 * self._channels)
        if skip is not None:
            self._check_map("skip", skip, height * width, self._channels)

    def _check_map(self, name: str, x: Tensor, pixels: int, channels: int) -> None:
        what = f"InterleaveKernel's {name}"
        if require_map(x, pixels, channels, what, "row_major") != self._dtype:
            raise ValueError(f"{what} must be {self._dtype}")
