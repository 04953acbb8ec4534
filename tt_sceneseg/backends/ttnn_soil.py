"""Leaves NaN in a device's free memory, so that what an earlier call left there cannot pass for a result."""

from pathlib import Path

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.program import Buffer, Program

PAGE_BYTES = TILE_BYTES["float32"]
SMALL_BLOCKS = 16  # of one page each
SPARE_PAGES = 256  # of the large block, beyond the size of the output
SOILED_L1_BYTES = 256 * 1024


def soil(backend: Backend, output_bytes: int) -> None:
    """Soil the memory that the next call's tensors are likely to get, and the L1 of its circular buffers."""
    # ttnn allocates by first fit. So the small blocks find the gaps between live buffers, and the large one the space
    # after them. All are freed when this function returns.
    block_pages = [1] * SMALL_BLOCKS + [output_bytes // PAGE_BYTES + SPARE_PAGES]
    blocks = [
        backend.upload(np.full((pages, TILE * TILE), np.nan, np.float32), layout="row_major") for pages in block_pages
    ]
    scribble = Program(
        writer=source(Path(__file__).with_name("scribble.cpp")),
        buffers={"all": Buffer("float32", SOILED_L1_BYTES // PAGE_BYTES)},
        constants={"BYTES": SOILED_L1_BYTES},
        cores=backend.cores,
    )
    scribble.launch(unused=blocks[0])  # a launch needs a tensor
