"""A probe for a kernel of your own: x squared. Run it with `tt-sceneseg run --probe examples/square.py`."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tt_sceneseg.probes import Buffer, Case, Context, Program, empty, source, variant

KERNELS = Path(__file__).with_name("kernels")


def cases(context: Context) -> list[Case]:
    return [Square(7, 40), Square(64, 96)]


class Square(Case):
    def __init__(self, rows: int, columns: int) -> None:
        self.id, self.shape = f"{rows}x{columns}", (1, 1, rows, columns)

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [rng.standard_normal(self.shape)]

    def reference(self, x: np.ndarray) -> np.ndarray:
        return x.astype(np.float64) ** 2

    @variant(max_rel_err=1e-6)
    def stock(self, backend) -> Callable:
        return lambda x: backend.activate(x, "square")

    @variant(max_rel_err=1e-6, times_stock=2, floor=1e-7, programs=1)
    def kernel(self, backend) -> Callable:
        if not backend.on_device:
            return lambda x: x * x  # the same formulation in torch
        program = Program(
            reader=source(KERNELS / "square_reader.cpp"),
            compute=source(KERNELS / "square_compute.cpp"),
            writer=source(KERNELS / "square_writer.cpp"),
            buffers={"in": Buffer("float32"), "out": Buffer("float32")},
            constants={"TILES": math.prod(math.ceil(size / 32) for size in self.shape)},
        )
        return lambda x: program.launch(x=x, y=empty(backend.device, self.shape))
