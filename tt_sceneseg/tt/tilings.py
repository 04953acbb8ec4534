"""How each convolution lies on the grid when the frame stays on chip.

Small maps of many channels are sharded by block, and large ones by height. Each has the largest blocks that fit L1 at
full size, on 13 x 10 and on 11 x 10 cores, since a core reads its weights again for each block.
"""

import math
from collections.abc import Iterable

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Precision, Tiling
from tt_sceneseg.hardware.formats import TILE, Place, Sharded, Tensor
from tt_sceneseg.program.memory import grid_of, largest_divisor
from tt_sceneseg.tt.common.programs import fewest_parts

TILINGS = {
    "context.conv0": Tiling("height"),
    "context.conv1": Tiling("block"),
    "context.conv2": Tiling("block"),
    "context.conv3": Tiling("block"),
    "decoder0.conv0": Tiling("block"),
    "decoder0.skip": Tiling("block"),
    "decoder0.conv1": Tiling("block", frees_input=True),
    "decoder1.conv0": Tiling("block"),
    "decoder1.skip": Tiling("height"),
    "decoder1.conv1": Tiling("block", frees_input=True),
    "decoder2.conv0": Tiling("block"),
    "decoder2.skip": Tiling("height"),
    "decoder2.conv1": Tiling("block", block_rows=256, frees_input=True),
    "decoder3.conv0": Tiling("block", block_rows=256),
    "decoder3.skip": Tiling("height", block_rows=128),
    "decoder3.conv1": Tiling("height", block_rows=32, double_buffered=False, frees_input=True),
    "decoder4.conv0": Tiling("height", block_rows=128),
    # Whole, its input and that input's halo would not fit side by side.
    "decoder4.conv1": Tiling("height", block_rows=128, slices=2),
    "decoder4.conv2": Tiling("height", block_rows=128, frees_input=True),
}
# These take the place of the above where a plan gives the layer bf16 weights. Whole, it would not fit on 11 x 10 cores.
WITH_BF16_WEIGHTS = {"decoder3.conv1": Tiling("block", block_rows=256, slices=2)}


def tiling_of(key: str, precision: Precision) -> Tiling:
    """Return the tiling of a convolution at this precision."""
    if precision.weights == "bfloat16" and key in WITH_BF16_WEIGHTS:
        return WITH_BF16_WEIGHTS[key]
    return TILINGS[key]


def fits_on_chip(precisions: Iterable[Precision]) -> bool:
    """Say whether a block whose convolutions have these precisions can use the tilings.

    It cannot if any of them has float32. It then goes through DRAM, in slices that ttnn chooses.
    """
    return all("float32" not in (precision.weights, precision.activations) for precision in precisions)


def input_place(tiling: Tiling | None, beside: Tensor, hw: tuple[int, int], channels: int) -> Place:
    """Return where a convolution with this tiling wants its row-major input. `beside` is any tensor on its device."""
    if tiling is None or tiling.slices > 1 or not backend_of(beside).on_device:
        return "dram"

    grid_width, grid_height = grid_of(beside.device())
    row_tiles = math.ceil(math.prod(hw) / TILE)
    if tiling.by != "block":
        return Sharded(fewest_parts(row_tiles, grid_width * grid_height), tiling.by, whole_tiles=True)
    across = largest_divisor(channels // TILE, grid_width)
    down = fewest_parts(row_tiles, grid_height)
    return Sharded(across * down, "block", columns=across, whole_tiles=True)
