"""Holds the limits and shapes that the probes of the kernels in `fast` share."""

from collections.abc import Callable, Hashable, Iterator

from tt_sceneseg.probes import Context
from tt_sceneseg.probes.blocks import REDUCED_FRAME
from tt_sceneseg.reference.config import ENCODER, INPUT_HW, Block, size_after

# Limits of the error, as fractions of the output's range.
LIMIT = 2e-2  # an output in bf16 is already off by up to 4e-3
STOCK_LIMIT = {"cpu": 1e-5, "device": 1e-2}

# A baseline's many programs are slow on a simulator, so there it gets only the checks that need few calls.
ON_A_SIMULATOR = {"sim": True}
ONLY_A_CARD_CAN_TELL = {"card": ("stock", "plain")}  # a simulator's clock does not see arithmetic


def distinct_blocks(context: Context, shape_of: Callable[[Block], Hashable]) -> Iterator[tuple[Block, tuple[int, int]]]:
    """Give the first encoder block of each shape, with the size of its input. A simulator gets a smaller frame."""
    hw = REDUCED_FRAME if context.simulated else INPUT_HW
    seen = set()
    for block in ENCODER:
        if block.kind == "mbconv":
            shape = (shape_of(block), hw)
            if shape not in seen:
                seen.add(shape)
                yield block, hw
        hw = size_after([block], hw)
