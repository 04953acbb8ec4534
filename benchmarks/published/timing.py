"""One published time, and how to launch a kernel like the one that took it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tt_sceneseg.hardware.formats import TILE, Sharded
from tt_sceneseg.program.cpp import source


class Timing(NamedTuple):
    example: str
    workload: str  # settings of one workload compute the same thing, so they can be put in order
    setting: str
    microseconds: float
    launch: Callable  # takes a backend, and how often the kernel is to repeat its work
    repeats: int = 1


def kernel(name):
    return source(Path(__file__).with_name("kernels") / f"{name}.cpp")


def tiles(backend, count, dtype="bfloat16", memory="dram"):
    """Upload a column of tiles."""
    return backend.upload(np.ones((count * TILE, TILE), np.float32), dtype, memory=memory)


def tiles_on_one_core(backend, count, dtype="bfloat16"):
    return tiles(backend, count, dtype, Sharded(1))
