"""The squeeze-and-excitation kernel (`sek`): fc1, SiLU, fc2 and sigmoid as one Tensix program."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty, grid_of, largest_divisor
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.tt.common.terms import bf16_terms
from tt_sceneseg.tt.se import prediction
from tt_sceneseg.tt.se.pages import SePages
from tt_sceneseg.tt.stock.linear import Linear

HERE = Path(__file__).parent
# The grid's columns before those without Tensix cores, which a multicast cannot cross on wolfpine.
UNBROKEN_COLUMNS = 7


class SEKernel:
    """Takes one float32 row in tile layout, and returns `fc2(fc1(row))`.

    It uses two bf16 terms for weights and activations. With `exact` it uses the float32 weights themselves.
    """

    def __init__(self, fc1: Linear, fc2: Linear, exact: bool = False) -> None:
        has_activations = (fc1.activation, fc2.activation) == ("silu", "sigmoid")
        if not has_activations or fc1.weight.shape != fc2.weight.T.shape:
            raise ValueError("SEKernel takes fc1 of shape (S, C) with SiLU, and fc2 of shape (C, S) with sigmoid")
        self.exact = exact
        self._layers = (fc1, fc2)
        self._pages = SePages(fc1, fc2, exact)
        self._parameters = Constant(self._pages.words, "uint32", "row_major")
        self._torch_weights = [_weight_terms(layer, exact) for layer in self._layers]
        self.program = _program(self._pages, exact)

    def __call__(self, x: Tensor) -> Tensor:
        return backend_of(x).fused(self, x)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._parameters.resident.clear()

    def on_tensix(self, x: Tensor) -> Tensor:
        """Launch the program, on cores that fill a rectangle so that they can multicast to one another."""
        self._check(x)
        ops = backend_of(x)
        ops.require(x, "float32", "tile", "SEKernel's input")
        grid_width, _ = grid_of(x.device())
        columns = largest_divisor(self._pages.cores, min(UNBROKEN_COLUMNS, grid_width))
        program = replace(self.program, columns=columns)
        return program.launch(x=x, parameters=ops.constant(self._parameters), y=empty(x.device(), x.shape))

    def on_torch(self, x: torch.Tensor) -> torch.Tensor:
        """Compute the same products in torch."""
        self._check(x)
        for layer, weights in zip(self._layers, self._torch_weights, strict=True):
            product = x @ weights[0] if self.exact else _two_term_product(x, *weights)
            x = backend_of(x).add(product, torch.from_numpy(layer.bias), layer.activation)
        return x

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the two-term program's output by `tensix.matmul`, and a bound on how far a device may be from it."""
        fc1, fc2 = self._layers
        return prediction.predict(self._pages, fc1.bias, fc2.bias, x)

    def _check(self, x: Tensor) -> None:
        channels = self._pages.channels
        if x.shape[-1] != channels or math.prod(x.shape) != channels:
            raise ValueError(f"SEKernel takes one row of {channels} values, not shape {tuple(x.shape)}")


def _program(pages: SePages, exact: bool) -> Program:
    return Program(
        reader=source(HERE / "se_reader.cpp"),
        compute=source(HERE / ("se_compute_exact.cpp" if exact else "se_compute_terms.cpp")),
        writer=source(HERE / "se_writer.cpp"),
        buffers={
            "row": Buffer("float32", 1),
            "weights": Buffer(pages.weight_dtype, 2 * pages.layer_tiles),  # of both layers
            "biases": Buffer("float32", 1),
            "out": Buffer("float32", 1),
            "partial": Buffer("float32", 1),  # this core's part of the hidden vector
            "partials": Buffer("float32", 1),  # those of all the cores
            "terms": Buffer("bfloat16", pages.tiles + pages.chunks),  # the activations of both layers
        },
        constants={
            "CHANNELS": pages.channels,
            "HIDDEN": pages.hidden,
            "TILES": pages.tiles,
            "LAYER_TILES": pages.layer_tiles,
            "LAYER_BYTES": pages.layer_bytes,
            "BIAS_BYTES": pages.bias_bytes,
        },
        cores=pages.cores,
        semaphores=pages.cores if pages.cores > 1 else 0,
        whole_dest=True,
    )


def _weight_terms(layer: Linear, exact: bool) -> list[torch.Tensor]:
    """Return a layer's weights as (in, out): whole for the exact form, and else as a high and a low term."""
    terms = [layer.weight.T] if exact else bf16_terms(layer.weight.T, 2)
    return [torch.from_numpy(term) for term in terms]


def _two_term_product(x: torch.Tensor, weight_high: torch.Tensor, weight_low: torch.Tensor) -> torch.Tensor:
    """Split `x` into two terms, and sum the products of all the pairs of terms but low times low."""
    high = x.bfloat16().float()
    low = (x - high).bfloat16().float()
    return high @ weight_high + high @ weight_low + low @ weight_high
