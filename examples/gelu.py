"""A probe for vector code of your own: a cheap GELU, beside three of ttnn's.

Try `tt-sceneseg check --backend sim --probe examples/gelu.py`. docs/vector-code.md and docs/timeline.md explain it.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from tt_sceneseg.probes import Buffer, Case, Context, Input, Program, empty, source, variant

KERNELS = Path(__file__).with_name("kernels")
TILE = 32
BLOCK = 4  # the tiles that are moved with one barrier
FORMS = ["accurate", "tanh", "polynomial", "table"]  # in the order of gelu_compute.cpp


def gelu(backend, x, form: str = "polynomial", depth: int = 2):
    """Apply GELU to whole blocks of tiles on one core. Each buffer holds `depth` blocks."""
    if not backend.on_device:
        return torch.nn.functional.gelu(x)
    program = Program(
        reader=source(KERNELS / "gelu_reader.cpp"),
        compute=source(KERNELS / "gelu_compute.cpp"),
        writer=source(KERNELS / "gelu_writer.cpp"),
        buffers={"in": Buffer("bfloat16", depth * BLOCK), "out": Buffer("bfloat16", depth * BLOCK)},
        constants={"TILES": math.prod(x.shape) // TILE**2, "BLOCK": BLOCK, "FORM": FORMS.index(form)},
    )
    return program.launch(x=x, y=empty(backend.device, x.shape, "bfloat16"))


class Gelu(Case):
    id = "128x256"

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.standard_normal((1, 1, 128, 256)), "bfloat16")]

    def reference(self, x: np.ndarray) -> np.ndarray:
        return torch.nn.functional.gelu(torch.tensor(x, dtype=torch.float64)).numpy()

    def edges(self, arrays):
        """An approximation's error is absolute, so it is not held to outputs that are all small."""
        usual = super().edges(arrays)
        return {name: usual[name] for name in ("black", "saturating", "positive", "large")}

    @variant(max_rel_err=2**-7, sweep={"form": ["accurate", "tanh", "polynomial"]})
    def kernel(self, backend, form: str) -> Callable:
        return partial(gelu, backend, form=form)

    @variant(max_rel_err=2**-6, sweep={"depth": [1, 2]})
    def buffers(self, backend, depth: int) -> Callable:
        """ttnn's table is coarse, and so quick that the depth of the buffers matters."""
        return partial(gelu, backend, form="table", depth=depth)


def cases(context: Context) -> list[Case]:
    return [Gelu()]
