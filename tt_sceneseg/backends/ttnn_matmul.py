"""Lays a stock matmul out on the grid.

Left to itself, ttnn takes four times as long for one row, and makes the activation a second program.
All sizes here are in tiles.
"""

import math
from typing import Any

import ttnn

from tt_sceneseg.backends.ttnn_forms import core_rectangle
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.program.memory import band_of, largest_divisor

MAX_BLOCK_SIDE = 8  # of the block of the output that a core works on at a time
MAX_SUBBLOCK_WIDTH = 4  # the destination registers hold so many float32 tiles
MAX_BLOCK_DEPTH = 4  # along K
MAX_BLOCK_DEPTH_OF_ONE_ROW = 40


def program_config(
    x: Tensor, weight: Tensor, activation: Any, grid: tuple[int, int], part: tuple[int, int] | None
) -> Any:
    """Return ttnn's program config for `activation(x @ weight)`, on a part of the grid or on all of it.

    The longer side of the output is divided among the cores, and the operand that they all need is multicast to them.
    """
    rows = math.prod(tuple(x.padded_shape)[:-1]) // TILE
    depth, columns = (size // TILE for size in tuple(weight.padded_shape)[-2:])
    grid_width, _grid_height = grid
    grid_rows = band_of(grid, part)

    divides_columns = rows <= columns
    longer_side = max(rows, columns)
    available_cores = grid_width if rows == 1 else grid_width * len(grid_rows)
    tiles_per_core = math.ceil(longer_side / available_cores)
    cores = math.ceil(longer_side / tiles_per_core)
    used_width = min(cores, grid_width)
    used_height = math.ceil(cores / grid_width)

    rows_per_core = rows if divides_columns else tiles_per_core
    columns_per_core = tiles_per_core if divides_columns else columns
    block_columns = largest_divisor(columns_per_core, MAX_BLOCK_SIDE)
    max_block_depth = MAX_BLOCK_DEPTH_OF_ONE_ROW if rows == 1 else MAX_BLOCK_DEPTH
    return ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=(used_width, used_height),
        allowed_worker_cores=core_rectangle(used_width, grid_rows[:used_height]) if part else None,
        in0_block_w=largest_divisor(depth, max_block_depth),
        out_subblock_h=1,
        out_subblock_w=largest_divisor(block_columns, MAX_SUBBLOCK_WIDTH),
        out_block_h=largest_divisor(rows_per_core, MAX_BLOCK_SIDE),
        out_block_w=block_columns,
        per_core_M=rows_per_core,
        per_core_N=columns_per_core,
        fuse_batch=True,
        fused_activation=activation,
        mcast_in0=divides_columns,
    )
