"""Turns a tiled map into planes, and back.

A plane is 16 channels, which is the width of a tile's face. A map in planes is a row-major tensor in L1, with a page
for each plane of each image row: page `y * planes + plane` has that row's pixels one after another. So any 16
neighbouring pixels are a face, and one transfer moves them. On the CPU a map stays as it is.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import TILE, Dtype, Memory, Tensor
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.common.programs import FACE, item_bytes, on_both_sides, require_map

LEAST_CHANNELS = 8  # of bf16 that one transfer can move


@dataclass(frozen=True)
class Planes(FeatureMap):
    """A map whose tensor is in planes."""

    channels: int


def count_planes(channels: int) -> int:
    return math.ceil(channels / FACE)


def planes_shape(hw: tuple[int, int], channels: int) -> tuple[int, int, int, int]:
    height, width = hw
    return 1, 1, height * count_planes(channels), width * FACE


def empty_planes(device: Any, hw: tuple[int, int], channels: int, dtype: Dtype) -> Tensor:
    return empty(device, planes_shape(hw, channels), dtype, "row_major", "l1")


def require_planes(x: Tensor, hw: tuple[int, int], channels: int, what: str) -> Dtype:
    """Check that a tensor is a map of this size, in planes if it is on a device. Return its type."""
    if not backend_of(x).on_device:
        return require_map(x, math.prod(hw), channels, what)
    if x.memory_config().buffer_type.name != "L1":
        raise ValueError(f"{what} must be in L1, since a read from DRAM cannot start at any pixel")
    *_, pages, page_values = planes_shape(hw, channels)
    return require_map(x, pages, page_values, what, "row_major")


def as_planes(x: FeatureMap, step: int = 1) -> Planes:
    """Return a map in planes. A tiled one becomes bf16, and gains channels of zeros up to a whole plane.

    With a `step` of 2, each 2 x 2 pixels become one, with four times the planes.
    """
    if isinstance(x, Planes) and step == 1:
        return x
    x = as_tiles(x)
    ops = backend_of(x.tensor).placed(None, "l1")
    height, width = x.hw
    tensor = ops.fused(ToPlanes(x.hw, step), ops.cast(x.tensor, "bfloat16"))
    return Planes(tensor, (height // step, width // step), step**2 * FACE * count_planes(x.tensor.shape[-1]))


def as_tiles(x: FeatureMap, memory: Memory = "l1") -> FeatureMap:
    """Return a map with a row for each pixel. `memory` is where it goes if it has to be converted."""
    if not isinstance(x, Planes):
        return x
    ops = backend_of(x.tensor).placed(None, memory)
    return FeatureMap(ops.fused(FromPlanes(x.hw, x.channels, memory), x.tensor), x.hw)


class ToPlanes:
    """The kernel behind `as_planes`. Zeros fill the last plane."""

    def __init__(self, hw: tuple[int, int], step: int) -> None:
        if any(size % step for size in hw):
            raise ValueError(f"a map of {hw} pixels cannot be cut into squares of {step}")
        self._hw = hw
        self._step = step
        self.program = on_both_sides(Path(__file__).with_name("to_planes.cpp"))

    def on_tensix(self, x: Tensor) -> Tensor:
        channels = x.shape[-1]
        dtype = require_map(x, math.prod(self._hw), channels, "the map")
        if channels % LEAST_CHANNELS:
            raise ValueError(f"only a multiple of {LEAST_CHANNELS} channels can become planes, not {channels}")
        height, width = self._hw
        output_hw = (height // self._step, width // self._step)
        y = empty_planes(x.device(), output_hw, self._step**2 * FACE * count_planes(channels), dtype)
        program = _sized(self.program, y, {"WIDTH": width, "CHANNELS": channels, "STEP": self._step})
        in_l1 = x if x.is_sharded() else backend_of(x).move(x, "l1")  # a read from DRAM could not start at any pixel
        return program.launch(x=in_l1, y=y)

    def on_torch(self, x: torch.Tensor) -> torch.Tensor:
        height, width = self._hw
        step = self._step
        padded = torch.nn.functional.pad(x, (0, -x.shape[-1] % FACE))
        squares = padded.reshape(height // step, step, width // step, step, -1).transpose(1, 2)
        return squares.reshape(1, 1, height * width // step**2, -1)


class FromPlanes:
    """The kernel behind `as_tiles`."""

    def __init__(self, hw: tuple[int, int], channels: int, memory: Memory) -> None:
        self._hw = hw
        self._channels = channels
        self._memory = memory
        self.program = on_both_sides(Path(__file__).with_name("from_planes.cpp"))

    def on_tensix(self, x: Tensor) -> Tensor:
        dtype = require_planes(x, self._hw, self._channels, "the map")
        _height, width = self._hw
        y = empty(x.device(), (1, 1, math.prod(self._hw), self._channels), dtype, memory=self._memory)
        return _sized(self.program, x, {"WIDTH": width, "CHANNELS": self._channels}).launch(x=x, y=y)

    def on_torch(self, x: torch.Tensor) -> torch.Tensor:
        return x


def _sized(program: Program, planes: Tensor, constants: dict[str, int]) -> Program:
    """Give a conversion the buffers, the constants and the cores for these planes."""
    ops = backend_of(planes)
    dtype = ops.dtype_of(planes)
    *_, pages, page_values = planes.shape
    scratch = Buffer(dtype, math.ceil(page_values / TILE**2))
    return replace(
        program,
        buffers={"reader_scratch": scratch, "writer_scratch": scratch},
        constants={**constants, "PAGES": pages, "ITEM_BYTES": item_bytes(dtype)},
        cores=min(math.ceil(pages / 2), ops.cores),
    )
