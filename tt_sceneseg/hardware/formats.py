"""The types, layouts and places that a tensor can have on a device."""

from dataclasses import dataclass
from typing import Any, Literal

Tensor = Any  # torch.Tensor or ttnn.Tensor
Dtype = Literal["float32", "bfloat16", "bfloat8_b", "uint8", "uint32"]
Fidelity = Literal["LoFi", "HiFi2", "HiFi3", "HiFi4"]
Function = Literal["exact", "quintic", "cubic", "linear"]  # the form of a GELU or a SiLU, from the most precise
Layout = Literal["tile", "row_major"]
Memory = Literal["dram", "l1"]  # in either, the tensor's pages are interleaved over all banks

TILE = 32  # a tile has so many rows, and so many columns
# A tile of bfloat8_b has a byte for each value, and one more for the exponent of each 16.
TILE_BYTES = {"float32": 4096, "uint32": 4096, "bfloat16": 2048, "bfloat8_b": 1088, "uint8": 1024}


@dataclass(frozen=True)
class Sharded:
    """A place in L1, with one piece of the tensor on each core.

    The cores are those on which a `Program` with the same `cores` and `columns` runs.
    """

    cores: int
    by: Literal["height", "width", "block"] = "height"
    columns: int | None = None
    whole_tiles: bool = False  # a piece of a row-major tensor has the size of whole tiles too, as a convolution wants


Place = Memory | Sharded
