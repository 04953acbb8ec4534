"""The squeeze-and-excitation kernel (`sek`): fc1, SiLU, fc2 and sigmoid as one Tensix program."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware import tensix
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty, grid_of, largest_divisor
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.tt.layers import Linear, bf16_terms
from tt_sceneseg.tt.se.pages import CHUNK, SePages

UNBROKEN_COLUMNS = 7  # before those without Tensix cores, which a multicast cannot cross on wolfpine
SILU_ULPS = 2  # how far the vector unit's SiLU may be from the rounded true value


class SEKernel:
    """Takes one float32 row in tile layout, and returns `fc2(fc1(row))`.

    It uses two bf16 terms for weights and activations. With `exact` it uses the float32 weights themselves.
    """

    def __init__(self, fc1: Linear, fc2: Linear, exact: bool = False) -> None:
        if (fc1.activation, fc2.activation) != ("silu", "sigmoid") or fc1.weight.shape != fc2.weight.shape[::-1]:
            raise ValueError("SEKernel takes fc1 of shape (S, C) with SiLU, and fc2 of shape (C, S) with sigmoid")
        self.exact = exact
        self._layers = (fc1, fc2)
        self._pages = pages = SePages(fc1, fc2, exact)
        self._parameters = Constant(pages.words, "uint32", "row_major")
        self._on_host = [
            [torch.from_numpy(term) for term in ([fc.weight.T] if exact else bf16_terms(fc.weight.T, 2))]
            for fc in self._layers
        ]
        self.program = Program(
            reader=source(Path(__file__).parent / "se_reader.cpp"),
            compute=source(Path(__file__).parent / ("se_compute_exact.cpp" if exact else "se_compute_terms.cpp")),
            writer=source(Path(__file__).parent / "se_writer.cpp"),
            buffers={
                "row": Buffer("float32", 1),
                "weights": Buffer("float32" if exact else "bfloat16", 2 * pages.layer_tiles),
                "biases": Buffer("float32", 1),
                "out": Buffer("float32", 1),
                "partial": Buffer("float32", 1),
                "partials": Buffer("float32", 1),
                "terms": Buffer("bfloat16", pages.tiles + math.ceil(pages.hidden / CHUNK)),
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

    def __call__(self, x: Tensor) -> Tensor:
        return backend_of(x).fused(self, x)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._parameters.resident.clear()

    def on_tensix(self, x: Tensor) -> Tensor:
        self._check(x)
        ops = backend_of(x)
        ops.require(x, "float32", "tile", "SEKernel's input")
        cores, widest = self._pages.cores, min(UNBROKEN_COLUMNS, grid_of(x.device())[0])
        program = replace(self.program, columns=largest_divisor(cores, widest))
        return program.launch(x=x, parameters=ops.constant(self._parameters), y=empty(x.device(), x.shape))

    def on_torch(self, x: torch.Tensor) -> torch.Tensor:
        self._check(x)
        for fc, weights in zip(self._layers, self._on_host, strict=True):
            if self.exact:
                product = x @ weights[0]
            else:
                high = x.bfloat16().float()
                product = high @ weights[0] + high @ weights[1] + (x - high).bfloat16().float() @ weights[0]
            x = backend_of(x).add(product, torch.from_numpy(fc.bias), fc.activation)
        return x

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two-term program's output by `tensix.matmul`, and a bound on what rounding the hidden units can add.

        The device's SiLU may differ from ours in its last bits, and that can tip the rounding of a term. The bound
        is the sum, over the hidden units, of the largest change that SILU_ULPS either way makes to each output.
        """
        pages, (fc1, fc2) = self._pages, self._layers
        row = np.zeros(pages.cores * pages.tiles * TILE, np.float32)
        row[: pages.channels] = x.ravel()
        total = np.zeros(pages.fc1.shape[1] // 2, np.float32)
        for terms, weights in zip(
            np.split(np.stack(bf16_terms(row, 2)), pages.cores, 1), np.split(pages.fc1, pages.cores), strict=True
        ):
            high, low = tensix.matmul(terms, weights).reshape(2, -1, 2, CHUNK)
            total += (high[:, 0] + high[:, 1] + low[:, 0]).ravel()
        total = (total[: pages.hidden] + fc1.bias).astype(np.float64)
        hidden = (total * expit(total)).astype(np.float32)

        steps = [step for step in range(-SILU_ULPS, SILU_ULPS + 1) if step]
        nudges = np.concatenate([np.zeros((1, pages.hidden)), *(np.diag(step * np.spacing(hidden)) for step in steps)])
        padded = np.pad(hidden + nudges, ((0, 0), (0, -pages.hidden % CHUNK)))
        high, low = (term.reshape(len(padded), -1, CHUNK) for term in bf16_terms(padded, 2))
        rows = (np.concatenate(halves, 2).reshape(len(padded), -1) for halves in ((high, high), (low, 0 * low)))
        distinct = (np.unique(each, axis=0, return_inverse=True) for each in rows)  # few nudges change a term
        of_high, of_low = (tensix.matmul(each, pages.fc2[:, : pages.channels])[back] for each, back in distinct)
        outputs = expit((of_high + of_low + fc2.bias).astype(np.float64))
        slack = np.abs(outputs[1:] - outputs[0]).reshape(len(steps), pages.hidden, -1).max(0).sum(0)
        return outputs[0].reshape(x.shape), slack.reshape(x.shape)

    def _check(self, x: Tensor) -> None:
        if not math.prod(x.shape) == x.shape[-1] == self._pages.channels:
            raise ValueError(f"SEKernel takes one row of {self._pages.channels} values, not shape {tuple(x.shape)}")
