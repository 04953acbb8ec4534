"""The core grid, and where a tensor lies on a device."""

import math
from collections.abc import Sequence
from typing import Any

from tt_sceneseg.hardware.formats import TILE, Dtype, Layout, Place, Sharded, Tensor


def grid_of(device: Any) -> tuple[int, int]:
    grid = device.compute_with_storage_grid_size()
    return grid.x, grid.y


def largest_divisor(number: int, limit: int) -> int:
    return max(d for d in range(1, max(limit, 1) + 1) if number % d == 0)


def band_of(grid: tuple[int, int], part: tuple[int, int] | None) -> range:
    """The rows of the grid that make up part `part[0]` of `part[1]`."""
    index, count = part or (0, 1)
    if count > grid[1]:
        raise ValueError(f"a grid of {grid[1]} rows cannot be cut into {count} places")
    return range(index * grid[1] // count, (index + 1) * grid[1] // count)


def first_cores(device: Any, count: int, columns: int | None = None) -> Any:
    """Row by row, in the grid's first `columns` columns."""
    import ttnn

    width, height = grid_of(device)
    width = min(width, columns or width)
    if not 0 < count <= width * height:
        raise ValueError(f"{count} cores are asked for, and there are {width} x {height}")
    return ttnn.num_cores_to_corerangeset(count, ttnn.CoreCoord(width, height), row_wise=True)


def memory_config(device: Any, place: Place, shape: Sequence[int], layout: Layout) -> Any:
    import ttnn

    if not isinstance(place, Sharded):
        if place not in ("dram", "l1"):
            raise ValueError(f"memory must be 'dram', 'l1' or Sharded(...), not {place!r}")
        return getattr(ttnn, f"{place.upper()}_MEMORY_CONFIG")
    unit = TILE if layout == "tile" or place.whole_tiles else 1
    *outer, height, width = (1, *shape)
    rows, columns = math.prod(outer) * math.ceil(height / unit), math.ceil(width / unit)
    if place.by == "block" and not (place.columns and place.cores % place.columns == 0):
        raise ValueError("block sharding needs `columns`, and cores that fill whole rows of them")
    across = {"height": 1, "width": place.cores, "block": place.columns or 1}[place.by]
    shard = [unit * math.ceil(rows / (place.cores // across)), unit * math.ceil(columns / across)]
    spec = ttnn.ShardSpec(first_cores(device, place.cores, place.columns), shard, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(getattr(ttnn.TensorMemoryLayout, f"{place.by.upper()}_SHARDED"), ttnn.BufferType.L1, spec)


def empty(
    device: Any, shape: Sequence[int], dtype: Dtype = "float32", layout: Layout = "tile", memory: Place = "dram"
) -> Tensor:
    """An unwritten tensor, for a program's output."""
    import ttnn

    formats = getattr(ttnn, dtype), getattr(ttnn, f"{layout.upper()}_LAYOUT")
    config = memory_config(device, memory, shape, layout)
    return ttnn.allocate_tensor_on_device(ttnn.Shape(list(shape)), *formats, device, config)
