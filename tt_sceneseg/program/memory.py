"""The core grid, and where a tensor lies on a device. ttnn is optional, so each function imports it when called."""

import math
from collections.abc import Sequence
from typing import Any

from tt_sceneseg.hardware.formats import TILE, Dtype, Layout, Place, Sharded, Tensor


def grid_of(device: Any) -> tuple[int, int]:
    """Return the width and the height of the device's grid of cores."""
    grid = device.compute_with_storage_grid_size()
    return grid.x, grid.y


def largest_divisor(number: int, limit: int) -> int:
    """Return the largest divisor of `number` that is not over `limit`, and at least 1."""
    candidates = range(1, max(limit, 1) + 1)
    return max(divisor for divisor in candidates if number % divisor == 0)


def band_of(grid: tuple[int, int], part: tuple[int, int] | None) -> range:
    """Return the rows of one part of the grid. `part` is its index and the number of parts, or None for all rows."""
    _width, height = grid
    index, count = part or (0, 1)
    if count > height:
        raise ValueError(f"a grid of {height} rows cannot be cut into {count} places")
    return range(index * height // count, (index + 1) * height // count)


def first_cores(device: Any, count: int, columns: int | None = None) -> Any:
    """Return ttnn's set of the first `count` cores, taken row by row from the grid's first `columns` columns."""
    import ttnn

    width, height = grid_of(device)
    if columns:
        width = min(width, columns)
    if not 0 < count <= width * height:
        raise ValueError(f"{count} cores are asked for, and there are {width} x {height}")
    return ttnn.num_cores_to_corerangeset(count, ttnn.CoreCoord(width, height), row_wise=True)


def memory_config(device: Any, place: Place, shape: Sequence[int], layout: Layout) -> Any:
    """Return ttnn's description of a place, for a tensor of this shape and layout."""
    import ttnn

    if not isinstance(place, Sharded):
        if place not in ("dram", "l1"):
            raise ValueError(f"memory must be 'dram', 'l1' or Sharded(...), not {place!r}")
        return getattr(ttnn, f"{place.upper()}_MEMORY_CONFIG")
    shard_shape = _shard_shape(place, shape, layout)
    cores = first_cores(device, place.cores, place.columns)
    shard_spec = ttnn.ShardSpec(cores, shard_shape, ttnn.ShardOrientation.ROW_MAJOR)
    sharding = getattr(ttnn.TensorMemoryLayout, f"{place.by.upper()}_SHARDED")
    return ttnn.MemoryConfig(sharding, ttnn.BufferType.L1, shard_spec)


def _shard_shape(place: Sharded, shape: Sequence[int], layout: Layout) -> list[int]:
    """Return the height and the width of one core's piece. The tensor is seen as a matrix of its last axis's rows."""
    if place.by == "block" and not (place.columns and place.cores % place.columns == 0):
        raise ValueError("block sharding needs `columns`, and cores that fill whole rows of them")
    cores_across = {"height": 1, "width": place.cores, "block": place.columns or 1}[place.by]
    cores_down = place.cores // cores_across

    unit = TILE if layout == "tile" or place.whole_tiles else 1
    *outer, height, width = (1, *shape)
    units_down = math.prod(outer) * math.ceil(height / unit)
    units_across = math.ceil(width / unit)
    return [unit * math.ceil(units_down / cores_down), unit * math.ceil(units_across / cores_across)]


def empty(
    device: Any, shape: Sequence[int], dtype: Dtype = "float32", layout: Layout = "tile", memory: Place = "dram"
) -> Tensor:
    """Allocate an unwritten tensor, for a program's output."""
    import ttnn

    ttnn_dtype = getattr(ttnn, dtype)
    ttnn_layout = getattr(ttnn, f"{layout.upper()}_LAYOUT")
    config = memory_config(device, memory, shape, layout)
    return ttnn.allocate_tensor_on_device(ttnn.Shape(list(shape)), ttnn_dtype, ttnn_layout, device, config)
