"""The gate, the projection and the residual of an encoder block, as one Tensix program."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from tt_sceneseg.backends import backend_of, rounding
from tt_sceneseg.backends.base import Constant, Precision
from tt_sceneseg.hardware.formats import TILE, Dtype, Tensor
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.tt.common.programs import FACE, bias_vectors, fewest_parts, program_of, require_map

MAX_CHANNELS = 1280  # a core's L1 must hold five buffers that each have a row of tiles of this width


class _Cores(NamedTuple):
    """The rectangle of cores that the program runs on. projection_layout.h says what each of them does."""

    across: int
    down: int
    most_rows: int  # the rows of tiles in the longest run


class ProjectionKernel:
    """Computes `(x * gate) @ weight.T + bias + residual` into L1: `kernel(x, gate, residual)`.

    The gate is one float32 row. The residual may be left out.
    """

    def __init__(self, weight: np.ndarray, bias: np.ndarray, precision: Precision) -> None:
        self._outputs, self._inputs = weight.shape[:2]
        if self._inputs % FACE or self._inputs > MAX_CHANNELS:
            raise ValueError(
                f"ProjectionKernel takes a multiple of {FACE} channels, up to {MAX_CHANNELS}, not {self._inputs}"
            )
        self._precision = precision
        self._gated_dtype: Dtype = "float32" if precision.weights == "float32" else "bfloat16"
        matrix = torch.tensor(weight.reshape(self._outputs, self._inputs), dtype=torch.float32)
        self._weight = rounding.kept_weights(matrix, precision.weights, precision.fidelity)
        self._weight_tiles = Constant(self._weight.numpy(), precision.weights)
        self._bias = bias_vectors(bias)
        self.program = replace(
            program_of(Path(__file__).with_name("projection_*.cpp")), fidelity=precision.fidelity, semaphores=1
        )

    def __call__(self, x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
        return backend_of(x).placed(None, "l1").fused(self, x, gate, residual)

    def on_tensix(self, x: Tensor, gate: Tensor, residual: Tensor | None) -> Tensor:
        self._check(x, gate, residual)
        ops = backend_of(x)
        program = self._program_for(x, residual)
        y = empty(x.device(), (1, 1, x.shape[-2], self._outputs), self._precision.activations, memory="l1")
        return program.launch(
            x=x,
            gate=gate,
            residual=x if residual is None else residual,  # the C++ names this tensor even if it reads none
            weights=ops.constant(self._weight_tiles),
            bias=ops.constant(self._bias),
            y=y,
        )

    def on_torch(self, x: torch.Tensor, gate: torch.Tensor, residual: torch.Tensor | None) -> torch.Tensor:
        """Compute the same in torch, with a device's rounding."""
        self._check(x, gate, residual)
        fidelity = self._precision.fidelity
        gated = rounding.product(torch.mul, gate[0, 0], self._weight, fidelity)
        gated = rounding.stored(gated, self._gated_dtype)
        bias = backend_of(x).constant(self._bias)[0]
        y = rounding.product(torch.matmul, x, gated.T, fidelity) + bias
        if residual is not None:
            y = y + residual
        return rounding.stored(y, self._precision.activations)

    def _program_for(self, x: Tensor, residual: Tensor | None) -> Program:
        """Return the program with the buffers, constants and cores that these tensors call for."""
        ops = backend_of(x)
        row_tiles = math.ceil(x.shape[-2] / TILE)
        input_tiles = math.ceil(self._inputs / TILE)
        output_tiles = math.ceil(self._outputs / TILE)
        cores = self._choose_cores(row_tiles, output_tiles, grid_of(x.device()))
        buffered_rows = min(2, cores.most_rows)  # the next row arrives while one is multiplied
        buffers = {
            "map": Buffer(ops.dtype_of(x), buffered_rows * input_tiles, "source"),
            "weights": Buffer(self._precision.weights, input_tiles, "source"),
            "gate": Buffer("float32", input_tiles, "source"),
            "gated": Buffer(self._gated_dtype, input_tiles, "source"),
            "column_weights": Buffer(self._gated_dtype, input_tiles, "source"),
            "bias": Buffer("float32", 1),
            "residual": Buffer(ops.dtype_of(x if residual is None else residual)),
            "out": Buffer(self._precision.activations),
        }
        constants = {
            "ROW_TILES": row_tiles,
            "INPUT_TILES": input_tiles,
            "OUTPUT_TILES": output_tiles,
            "ACROSS": cores.across,
            "HAS_RESIDUAL": residual is not None,
            "ENDS_IN_HALF_A_TILE": self._inputs % TILE > 0,
        }
        return replace(
            self.program, buffers=buffers, constants=constants, cores=cores.across * cores.down, columns=cores.across
        )

    def _choose_cores(self, row_tiles: int, output_tiles: int, grid: tuple[int, int]) -> _Cores:
        """Return the smallest rectangle whose runs are as short as they would be on the whole grid."""
        grid_width, grid_height = grid
        if output_tiles > grid_width:
            raise ValueError(f"ProjectionKernel needs a column of cores for each {TILE} of {self._outputs} outputs")
        most_runs = grid_width // output_tiles * grid_height
        runs = fewest_parts(row_tiles, most_runs)
        columns_per_output = math.ceil(runs / grid_height)
        return _Cores(
            across=columns_per_output * output_tiles,
            down=math.ceil(runs / columns_per_output),
            most_rows=math.ceil(row_tiles / runs),
        )

    def _check(self, x: Tensor, gate: Tensor, residual: Tensor | None) -> None:
        ops = backend_of(x)
        pixels = x.shape[-2]
        require_map(gate, 1, self._inputs, "ProjectionKernel's gate")
        ops.require(gate, "float32", "tile", "ProjectionKernel's gate")
        if residual is not None:
            shape = tuple(residual.shape)
            if shape != (1, 1, pixels, self._outputs):
                raise ValueError(f"ProjectionKernel's residual must have the output's shape, not {shape}")
            ops.require(residual, ops.dtype_of(residual), "tile", "ProjectionKernel's residual")
        require_map(x, pixels, self._inputs, "ProjectionKernel's input")
