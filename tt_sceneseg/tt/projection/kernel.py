"""The gate, the projection and the residual of an encoder block, as one Tensix program."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tt_sceneseg.backends import backend_of, rounding
from tt_sceneseg.backends.base import Constant, Precision
from tt_sceneseg.hardware.formats import TILE, Dtype, Tensor
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer
from tt_sceneseg.tt.common.programs import FACE, bias_vectors, program_of, require_map

MAX_CHANNELS = 1280  # a core holds five rows of as many tiles


class ProjectionKernel:
    """`kernel(x, gate, residual)` is `(x * gate) @ weight.T + bias + residual`, in L1. The gate is one float32 row."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, precision: Precision) -> None:
        self._outputs, self._inputs = weight.shape[:2]
        if self._inputs % FACE or self._inputs > MAX_CHANNELS:
            raise ValueError(
                f"ProjectionKernel takes a multiple of {FACE} channels, up to {MAX_CHANNELS}, not {self._inputs}"
            )
        self._precision = precision
        self._gated: Dtype = "float32" if precision.weights == "float32" else "bfloat16"
        matrix = torch.tensor(weight.reshape(self._outputs, self._inputs), dtype=torch.float32)
        self._weight = rounding.kept_weights(matrix, precision.weights, precision.fidelity)
        self._tiles, self._bias = Constant(self._weight.numpy(), precision.weights), bias_vectors(bias)
        self.program = replace(
            program_of(Path(__file__).with_name("projection_*.cpp")), fidelity=precision.fidelity, semaphores=1
        )

    def __call__(self, x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
        return backend_of(x).placed(None, "l1").fused(self, x, gate, residual)

    def on_tensix(self, x: Tensor, gate: Tensor, residual: Tensor | None) -> Tensor:
        ops, dtype, pixels = backend_of(x), self._checked(x, gate, residual), x.shape[-2]
        rows, depth, columns = (math.ceil(size / TILE) for size in (pixels, self._inputs, self._outputs))
        width, height = grid_of(x.device())
        if columns > width:
            raise ValueError(f"ProjectionKernel needs a column of cores for each {TILE} of {self._outputs} outputs")
        runs = math.ceil(rows / math.ceil(rows / (width // columns * height)))  # the fewest that are no longer
        copies = math.ceil(runs / height)
        across, down = copies * columns, math.ceil(runs / copies)
        addend = x if residual is None else residual
        buffers = {
            "map": Buffer(dtype, min(2, math.ceil(rows / runs)) * depth, "source"),
            "weights": Buffer(self._precision.weights, depth, "source"),
            "gate": Buffer("float32", depth, "source"),
            "gated": Buffer(self._gated, depth, "source"),
            "shared": Buffer(self._gated, depth, "source"),
            "bias": Buffer("float32", 1),
            "residual": Buffer(ops.dtype_of(addend)),
            "out": Buffer(self._precision.activations),
        }
        constants = {"ROW_TILES": rows, "INPUT_TILES": depth, "OUTPUT_TILES": columns, "ACROSS": across}
        constants |= {"HAS_RESIDUAL": residual is not None, "ENDS_IN_HALF_A_TILE": self._inputs % TILE > 0}
        program = replace(self.program, buffers=buffers, constants=constants, cores=across * down, columns=across)
        y = empty(x.device(), (1, 1, pixels, self._outputs), self._precision.activations, memory="l1")
        weights, bias = ops.constant(self._tiles), ops.constant(self._bias)
        return program.launch(x=x, gate=gate, residual=addend, weights=weights, bias=bias, y=y)

    def on_torch(self, x: torch.Tensor, gate: torch.Tensor, residual: torch.Tensor | None) -> torch.Tensor:
        self._checked(x, gate, residual)
        fidelity = self._precision.fidelity
        gated = rounding.stored(rounding.product(torch.mul, gate[0, 0], self._weight, fidelity), self._gated)
        y = rounding.product(torch.matmul, x, gated.T, fidelity) + backend_of(x).constant(self._bias)[0]
        return rounding.stored(y if residual is None else y + residual, self._precision.activations)

    def _checked(self, x: Tensor, gate: Tensor, residual: Tensor | None) -> Dtype:
        ops, pixels = backend_of(x), x.shape[-2]
        require_map(gate, 1, self._inputs, "ProjectionKernel's gate")
        ops.require(gate, "float32", "tile", "ProjectionKernel's gate")
        if residual is not None:
            if tuple(residual.shape) != (1, 1, pixels, self._outputs):
                raise ValueError(
                    f"ProjectionKernel's residual must have the output's shape, not {tuple(residual.shape)}"
                )
            ops.require(residual, ops.dtype_of(residual), "tile", "ProjectionKernel's residual")
        return require_map(x, pixels, self._inputs, "ProjectionKernel's input")
