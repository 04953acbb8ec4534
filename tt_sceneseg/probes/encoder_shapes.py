"""What the probes of the encoder's kernels share."""

from collections.abc import Callable, Hashable, Iterator

from tt_sceneseg.probes.blocks import REDUCED_FRAME
from tt_sceneseg.probes.context import Context
from tt_sceneseg.reference.config import ENCODER, INPUT_HW, Block, size_after

LIMIT = 2e-2  # of the range. An output in bf16 is already off by up to 4e-3
STOCK_LIMIT = {"cpu": 1e-5, "device": 1e-2}
SLOW = {"sim": True}  # the baselines' many programs are, so there they get only the checks that need few calls


def distinct(context: Context, by: Callable[[Block], Hashable]) -> Iterator[tuple[Block, tuple[int, int]]]:
    """The first block of each shape, with the size of its input. A simulator gets that of a smaller frame."""
    hw, seen = REDUCED_FRAME if context.simulated else INPUT_HW, set()
    for block in ENCODER:
        if block.kind == "mbconv" and (by(block), hw) not in seen:
            seen.add((by(block), hw))
            yield block, hw
        hw = size_after([block], hw)
