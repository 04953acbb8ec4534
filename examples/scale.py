"""A probe for a kernel that multiplies a feature map by the SE gate, in bf16 on several cores.

It also sweeps a setting, and puts the kernel into the model. Try `tt-sceneseg check --probe examples/scale.py`.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from tt_sceneseg.probes import Buffer, Case, Context, Input, Program, Size, empty, source, variant
from tt_sceneseg.probes.slots import in_model

KERNELS = Path(__file__).with_name("kernels")
TILE = 32  # a tile has so many rows, and so many columns
BF16_ERROR = 2**-7  # one unit in the last place of a bfloat16


def scale(backend, x, gate, cores: int = 4):
    """Multiply `x`, which is (1, 1, pixels, channels), by `gate`, which is one row of as many channels."""
    if not backend.on_device:
        return x * gate  # the same formulation in torch
    *_, pixels, channels = tuple(x.shape)
    tile_rows = math.ceil(pixels / TILE)
    tile_columns = math.ceil(channels / TILE)

    # Each core takes a run of tile rows.
    cores = min(cores, tile_rows)
    first_rows = [tile_rows * core // cores for core in range(cores)]
    end_rows = [*first_rows[1:], tile_rows]

    program = Program(
        reader=source(KERNELS / "scale_reader.cpp"),
        compute=source(KERNELS / "scale_compute.cpp"),
        writer=source(KERNELS / "scale_writer.cpp"),
        buffers={"in": Buffer("bfloat16"), "gate": Buffer("bfloat16", tiles=tile_columns), "out": Buffer("bfloat16")},
        cores=cores,
    )
    y = empty(backend.device, x.shape, "bfloat16")
    return program.launch([first_rows, end_rows, tile_columns], x=x, gate=gate, y=y)


class Scale(Case):
    """The kernel on its own, with a random feature map and a random gate."""

    def __init__(self, pixels: int, channels: int) -> None:
        self.id = f"{pixels}x{channels}"
        self.pixels = pixels
        self.channels = channels

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        x = rng.standard_normal((1, 1, self.pixels, self.channels))
        gate = rng.random((1, 1, 1, self.channels))
        return [Input(x, "bfloat16"), Input(gate, "bfloat16")]

    def reference(self, x: np.ndarray, gate: np.ndarray) -> np.ndarray:
        return x.astype(np.float64) * gate

    @variant(max_rel_err=BF16_ERROR)
    def stock(self, backend) -> Callable:
        """Return the stock op that the kernel is to replace."""
        return backend.multiply

    @variant(max_rel_err=BF16_ERROR, programs=1, sweep={"cores": [1, 4]})
    def kernel(self, backend, cores: int) -> Callable:
        """Return our own kernel. The sweep checks and times it once for each number of cores."""
        return partial(scale, backend, cores=cores)


def in_bf16(backend, site) -> Callable:
    """Return the function that fills the model's slot `scale`. The model's tensors are float32, so it casts them."""

    def scale_float32(x, gate):
        y = scale(backend, backend.cast(x, "bfloat16"), backend.cast(gate, "bfloat16"))
        return backend.cast(y, "float32")

    return scale_float32


def cases(context: Context) -> list[Case]:
    """List the cases: the kernel alone at two sizes, and then inside the model's blocks and the whole network."""
    model_cases = in_model(context, {"scale": in_bf16}, block_rel_err=2e-2, network_rel_err=0.1, changed_pixels=0.05)
    return [Scale(200, 40), Scale(800, 96), *model_cases]


def scan(context: Context, size: Size) -> Case:
    """Make the case for one drawn size. `--scan 20` tries twenty of them."""
    return Scale(size("pixels", 1, 500), size("channels", 1, 200))
