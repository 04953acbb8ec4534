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
    "decoder2.conv1": Tiling("block", 256, frees_input=True),
    "decoder3.conv0": Tiling("block", 256),
    "decoder3.skip": Tiling("height", 128),
    "decoder3.conv1": Tiling("height", 32, double_buffered=False, frees_input=True),
    "decoder4.conv0": Tiling("height", 128),
    "decoder4.conv1": Tiling("height", 128, slices=2),  # its input and that input's halo do not fit side by side
    "decoder4.conv2": Tiling("height", 128, frees_input=True),
}
WITH_BF16_WEIGHTS = {"decoder3.conv1": Tiling("block", 256, slices=2)}  # whole, it does not fit on 11 x 10


def tiling_of(key: str, precision: Precision) -> Tiling:
    return (TILINGS | WITH_BF16_WEIGHTS if precision.weights == "bfloat16" else TILINGS)[key]


def fits_on_chip(precisions: Iterable[Precision]) -> bool:
    """A block with float32 convolutions goes through DRAM, in slices that ttnn chooses."""
    return all("float32" not in (each.weights, each.activations) for each in precisions)


def input_place(tiling: Tiling | None, beside: Tensor, hw: tuple[int, int], channels: int) -> Place:
    """Where a convolution wants its row-major input."""
    if not tiling or tiling.slices > 1 or not backend_of(beside).on_device:
        return "dram"
    (width, height), rows = grid_of(beside.device()), math.ceil(math.prod(hw) / TILE)
    across = largest_divisor(channels // TILE, width) if tiling.by == "block" else 1
    down = math.ceil(rows / math.ceil(rows / (height if tiling.by == "block" else width * height)))
    return Sharded(across * down, tiling.by, across if tiling.by == "block" else None, whole_tiles=True)
