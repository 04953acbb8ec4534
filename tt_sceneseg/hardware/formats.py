"""The types, layouts and places that a tensor can have on a device."""

from dataclasses import dataclass
from typing import Any, Literal

Tensor = Any  # torch.Tensor or ttnn.Tensor
Dtype = Literal["float32", "bfloat16", "bfloat8_b", "uint8", "uint32"]
Fidelity = Literal["LoFi", "HiFi2", "HiFi3", "HiFi4"]
Layout = Literal["tile", "row_major"]
Memory = Literal["dram", "l1"]
TILE = 32
TILE_BYTES = {"float32": 4096, "uint32": 4096, "bfloat16": 2048, "bfloat8_b": 1088, "uint8": 1024}


@dataclass(frozen=True)
class Sharded:
    """In L1, a piece on each of the cores that a `Program` with the same `cores` and `columns` runs on."""

    cores: int
    by: Literal["height", "width", "block"] = "height"
    columns: int | None = None
    whole_tiles: bool = False  # a piece of a row-major tensor has the size of whole tiles too, as a convolution wants


Place = Memory | Sharded
