"""The SE gate times the feature map, in bf16 on several cores. Try `tt-sceneseg check --probe examples/scale.py`."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from tt_sceneseg.probes import Buffer, Case, Context, Input, Program, empty, source, variant
from tt_sceneseg.probes.slots import in_model

KERNELS = Path(__file__).with_name("kernels")


def scale(backend, x, gate, cores: int = 4):
    """`x` is (1, 1, pixels, channels), and `gate` one row of as many channels."""
    if not backend.on_device:
        return x * gate
    rows, columns = (math.ceil(size / 32) for size in tuple(x.shape)[-2:])
    cores = min(cores, rows)
    starts = [rows * core // cores for core in range(cores + 1)]  # each core takes a run of tile rows
    program = Program(
        reader=source(KERNELS / "scale_reader.cpp"),
        compute=source(KERNELS / "scale_compute.cpp"),
        writer=source(KERNELS / "scale_writer.cpp"),
        buffers={"in": Buffer("bfloat16"), "gate": Buffer("bfloat16", columns), "out": Buffer("bfloat16")},
        cores=cores,
    )
    y = empty(backend.device, x.shape, "bfloat16")
    return program.launch([starts[:-1], starts[1:], columns], x=x, gate=gate, y=y)


class Scale(Case):
    def __init__(self, pixels: int, channels: int) -> None:
        self.id, self.pixels, self.channels = f"{pixels}x{channels}", pixels, channels

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        x, gate = rng.standard_normal((1, 1, self.pixels, self.channels)), rng.random((1, 1, 1, self.channels))
        return [Input(x, "bfloat16"), Input(gate, "bfloat16")]

    def reference(self, x: np.ndarray, gate: np.ndarray) -> np.ndarray:
        return x.astype(np.float64) * gate

    @variant(max_rel_err=2**-7)
    def stock(self, backend) -> Callable:
        return backend.multiply

    @variant(max_rel_err=2**-7, programs=1, sweep={"cores": [1, 4]})
    def kernel(self, backend, cores: int) -> Callable:
        return partial(scale, backend, cores=cores)


def in_bf16(backend, site) -> Callable:
    """The model's tensors are float32."""
    return lambda *tensors: backend.cast(scale(backend, *(backend.cast(x, "bfloat16") for x in tensors)), "float32")


def cases(context: Context) -> list[Case]:
    limits = {"block_rel_err": 2e-2, "network_rel_err": 0.1, "changed_pixels": 0.05}
    return [Scale(200, 40), Scale(800, 96), *in_model(context, {"scale": in_bf16}, **limits)]
