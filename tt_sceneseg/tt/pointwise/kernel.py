"""A 1 x 1 convolution or a linear layer with its bias and its activation, as one Tensix program on the whole grid."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

from tt_sceneseg.backends import backend_of, rounding
from tt_sceneseg.backends.base import Constant, Precision
from tt_sceneseg.cost.cycles import costs
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Tensor
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.common.bias_terms import bias_terms
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.common.functions import Activation
from tt_sceneseg.tt.common.programs import fewest_parts, item_bytes, program_of, require_map
from tt_sceneseg.tt.planes.kernel import Planes, empty_planes

BUFFER_BYTES = 800 * 1024  # of a core's L1, for its weights and two rows of the map
CYCLES_A_TILE = 700  # which its activation takes, roughly
DRAM_BANKS = 8


class _Division(NamedTuple):
    """pointwise_layout.h says what these are."""

    column_tiles: int
    runs: int
    cores: int
    cycles: float


class PointwiseKernel:
    """Computes `activation(x @ weight.T + bias)` of a tiled map, into tiles or planes in L1."""

    def __init__(
        self, layer: LayerWeights, activation: str | None, precision: Precision, writes_planes: bool = False
    ) -> None:
        weight, bias = (torch.tensor(array, dtype=torch.float32) for array in layer)
        self._outputs, self._inputs = weight.shape[:2]
        if self._inputs % 2 or (writes_planes and precision.activations == "bfloat8_b"):
            raise ValueError("PointwiseKernel takes an even number of inputs, and cannot write planes of bfloat8_b")
        self._activation = Activation(activation, precision.function)
        self._precision = precision
        self._writes_planes = writes_planes
        self._weight = rounding.kept_weights(weight.flatten(1).T.contiguous(), precision.weights, precision.fidelity)
        self._bias_terms = bias_terms(bias, precision.weights, precision.fidelity)
        whole_tiles = F.pad(self._weight, (0, 0, 0, -self._inputs % TILE))
        self._weight_tiles = Constant(torch.cat([whole_tiles, self._bias_terms]).numpy(), precision.weights)
        self.program = replace(program_of(Path(__file__).with_name("pointwise_*.cpp")), fidelity=precision.fidelity)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = backend_of(x.tensor).placed(None, "l1").fused(self, x.tensor, hw=x.hw)
        return Planes(y, x.hw, self._outputs) if self._writes_planes else FeatureMap(y, x.hw)

    def on_tensix(self, x: Tensor, hw: tuple[int, int]) -> Tensor:
        ops = backend_of(x)
        if ops.dtype_of(x) == "bfloat8_b":  # its padding could not be cleared, and bf16 holds all its values
            x = ops.placed(None, "l1").cast(x, "bfloat16")
        pixels = math.prod(hw)
        dtype = require_map(x, pixels, self._inputs, "PointwiseKernel's input")
        output_dtype = self._precision.activations
        input_tiles = math.ceil(self._inputs / TILE)
        division = self._divided(math.ceil(pixels / TILE), dtype, ops.cores)
        buffers = {
            "map": Buffer(dtype, 2 * input_tiles, "source"),
            "ones": Buffer(dtype, 1, "source"),
            "weights": Buffer(self._precision.weights, (input_tiles + 1) * division.column_tiles, "source"),
            "out": Buffer(output_dtype),
        }
        constants = {
            "PIXELS": pixels,
            "WIDTH": hw[1],
            "INPUTS": self._inputs,
            "OUTPUTS": self._outputs,
            "IN_BYTES": item_bytes(dtype),
            "OUT_BYTES": item_bytes(output_dtype),
            "WRITES_PLANES": self._writes_planes,
            "COLUMN_TILES": division.column_tiles,
            "RUNS": division.runs,
            **self._activation.constants,
        }
        if self._writes_planes:
            y = empty_planes(x.device(), hw, self._outputs, output_dtype)
        else:
            y = empty(x.device(), (1, 1, pixels, self._outputs), output_dtype, memory="l1")
        program = replace(self.program, buffers=buffers, constants=constants, cores=division.cores)
        return program.launch(x=x, weights=ops.constant(self._weight_tiles), y=y)

    def on_torch(self, x: torch.Tensor, hw: tuple[int, int]) -> torch.Tensor:
        """Compute the same in torch, with a device's rounding."""
        require_map(x, math.prod(hw), self._inputs, "PointwiseKernel's input")
        sums = rounding.product(torch.matmul, x, self._weight, self._precision.fidelity) + self._bias_terms.sum(0)
        return rounding.stored(self._activation(sums), self._precision.activations)

    def _divided(self, row_tiles: int, dtype: Dtype, cores: int) -> _Division:
        """Return the quickest division that fits L1. More runs take fewer tiles each, but each reads the weights."""
        input_tiles = math.ceil(self._inputs / TILE)
        output_tiles = math.ceil(self._outputs / TILE)
        column_bytes = (input_tiles + 1) * TILE_BYTES[self._precision.weights]
        divisions = []
        for groups in range(1, min(output_tiles, cores) + 1):
            column_tiles, left_over = divmod(output_tiles, groups)
            if left_over or column_tiles * column_bytes + 2 * input_tiles * TILE_BYTES[dtype] > BUFFER_BYTES:
                continue
            for runs in {fewest_parts(row_tiles, most) for most in range(1, cores // groups + 1)}:
                reading = runs * output_tiles * column_bytes / (DRAM_BANKS * costs.BANK_BYTES_PER_CYCLE)
                computing = math.ceil(row_tiles / runs) * column_tiles * CYCLES_A_TILE
                divisions.append(_Division(column_tiles, runs, groups * runs, reading + computing))
        if not divisions:
            raise ValueError(
                f"PointwiseKernel has no room on {cores} cores for {self._inputs} x {self._outputs} weights"
            )
        return min(divisions, key=lambda division: division.cycles)
