"""A probe for a kernel of your own, which squares a tensor on one core.

Try it with `tt-sceneseg check --probe examples/square.py`.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tt_sceneseg.probes import Buffer, Case, Context, Program, Size, empty, source, variant

KERNELS = Path(__file__).with_name("kernels")
TILE = 32  # a tile has so many rows, and so many columns


def cases(context: Context) -> list[Case]:
    """List the cases: one whose tiles are mostly padding, and one of whole tiles."""
    return [Square(7, 40), Square(64, 96)]


def scan(context: Context, size: Size) -> Case:
    """Make the case for one drawn size. `--scan 20` tries twenty of them."""
    return Square(size("rows", 1, 200), size("columns", 1, 200))


class Square(Case):
    """The square of each value of a matrix."""

    def __init__(self, rows: int, columns: int) -> None:
        self.id = f"{rows}x{columns}"
        self.shape = (1, 1, rows, columns)

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [rng.standard_normal(self.shape)]

    def reference(self, x: np.ndarray) -> np.ndarray:
        return x.astype(np.float64) ** 2

    @variant(max_rel_err=1e-6)
    def stock(self, backend) -> Callable:
        """Return the stock op that the kernel is to replace."""
        return lambda x: backend.activate(x, "square")

    @variant(max_rel_err=1e-6, times_stock=2, floor=1e-7, programs=1)
    def kernel(self, backend) -> Callable:
        """Return our own kernel. It promises to be one program, with at most twice the error of `stock`."""
        if not backend.on_device:
            return lambda x: x * x  # the same formulation in torch
        tiles = math.prod(math.ceil(size / TILE) for size in self.shape)
        program = Program(
            reader=source(KERNELS / "square_reader.cpp"),
            compute=source(KERNELS / "square_compute.cpp"),
            writer=source(KERNELS / "square_writer.cpp"),
            buffers={"in": Buffer("float32"), "out": Buffer("float32")},
            constants={"TILES": tiles},
        )
        return lambda x: program.launch(x=x, y=empty(backend.device, self.shape))
