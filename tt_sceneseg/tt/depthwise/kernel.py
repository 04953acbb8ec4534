"""The depthwise convolution with its bias, its SiLU and the squeeze's mean, as one Tensix program.

depthwise_layout.h says what a plane, a band, a position and the pitch are.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from tt_sceneseg.backends import backend_of, rounding
from tt_sceneseg.backends.base import Constant, Precision
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Tensor
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.tt.common.functions import Activation
from tt_sceneseg.tt.common.programs import (
    FACE,
    VECTOR_ROWS,
    bias_vectors,
    fewest_parts,
    item_bytes,
    program_of,
    require_map,
    round_up,
)
from tt_sceneseg.tt.planes.kernel import require_planes

WEIGHT_SHAPES = ((1, 3, 3), (1, 5, 5))  # of one channel
STRIDES = (1, 2)
POSITIONS = 64  # in a flat tile
MAX_BANDS = POSITIONS  # the bands' sums must fit one tile
BAND_BYTES = 800 * 1024  # of a core's L1, for a band's input and output
BF16_BITS = 8  # significant ones


class _Bands(NamedTuple):
    """How a plane is cut into bands, and how much room the tallest takes in L1."""

    per_plane: int
    pitch: int
    input_tiles: int  # of the even rows at stride 2, and as many of the odd ones
    output_tiles: int


class DepthwiseKernel:
    """Computes the output map and the float32 mean of its pixels, which is one row: `y, mean = kernel(x)`.

    Both are in L1. With `reads_planes` the input is in planes, and one transfer brings a whole row.
    """

    def __init__(
        self,
        weight: np.ndarray,
        bias: np.ndarray,
        hw: tuple[int, int],
        stride: int,
        precision: Precision,
        reads_planes: bool = False,
    ) -> None:
        self._channels = len(weight)
        self._size = weight.shape[-1]
        if weight.shape[1:] not in WEIGHT_SHAPES or stride not in STRIDES or self._channels % FACE:
            raise ValueError(
                f"DepthwiseKernel cannot run weights of shape {weight.shape} at stride {stride}: it takes 3 x 3 or"
                f" 5 x 5, stride 1 or 2, and a multiple of {FACE} channels"
            )
        if "bfloat8_b" in (precision.weights, precision.activations):
            raise ValueError("DepthwiseKernel takes no bfloat8_b, whose rows cannot be addressed one by one")

        height, width = hw
        self._hw = hw
        self.output_hw = (math.ceil(height / stride), math.ceil(width / stride))
        self._planes = self._channels // FACE
        self._stride = stride
        self._precision = precision
        self._reads_planes = reads_planes
        self._activation = Activation("silu", precision.function)
        self._weight = self._rounded(torch.tensor(weight, dtype=torch.float32))
        self._taps = Constant(self._tap_pages(), precision.weights, "row_major")
        self._bias = bias_vectors(bias)
        self.program = replace(
            program_of(Path(__file__).with_name("depthwise_*.cpp")),
            fidelity=precision.fidelity,
            semaphores=1,
            outputs=("y", "mean"),
        )

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return backend_of(x).placed(None, "l1").fused(self, x)

    def on_tensix(self, x: Tensor) -> tuple[Tensor, Tensor]:
        ops = backend_of(x)
        device = x.device()
        program = self._program_for(ops.cores, self._checked_dtype(x))
        output_shape = (1, 1, math.prod(self.output_hw), self._channels)
        return program.launch(
            x=x if x.is_sharded() else ops.move(x, "l1"),  # a read from DRAM could not start at any pixel
            weights=ops.constant(self._taps),
            bias=ops.constant(self._bias),
            y=empty(device, output_shape, self._precision.activations, memory="l1"),
            mean=empty(device, (1, 1, 1, self._channels), memory="l1"),
        )

    def on_torch(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the same in torch, with a device's rounding."""
        self._checked_dtype(x)
        sums = rounding.product(self._convolve, self._weight, x, self._precision.fidelity)
        bias = backend_of(x).constant(self._bias)[0]
        y = rounding.stored(self._activation(sums + bias), self._precision.activations)
        as_operand = rounding.cut(y, rounding.OPERAND_BITS)  # the matrix unit reads the output back to sum it
        return y, as_operand.mean(-2, keepdim=True)

    def _convolve(self, weight: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        image = x.reshape(1, *self._hw, -1).permute(0, 3, 1, 2)
        y = F.conv2d(image, weight, stride=self._stride, padding=self._size // 2, groups=self._channels)
        return y.permute(0, 2, 3, 1).reshape(1, 1, -1, self._channels)

    def _rounded(self, weight: torch.Tensor) -> torch.Tensor:
        """Round the weights to the bits that their type holds and that the matrix unit takes.

        In an elementwise product they are the left operand, whose low bits only HiFi3 and HiFi4 take.
        """
        high_bits, all_bits = rounding.LEFT_BITS
        bits = all_bits if self._precision.fidelity in ("HiFi3", "HiFi4") else high_bits
        if self._precision.weights == "bfloat16":
            bits = min(bits, BF16_BITS)
        return rounding.rounded(weight, bits)

    def _tap_pages(self) -> np.ndarray:
        """Return a page for each plane, with a position for each tap, and with each run of 16 taps twice.

        `weight_position` in depthwise_layout.h says why.
        """
        taps = self._size**2
        spare_taps = -taps % FACE  # these fill up the last run
        by_tap = self._weight.reshape(self._planes, FACE, taps).transpose(1, 2).numpy()
        runs = np.pad(by_tap, ((0, 0), (0, spare_taps), (0, 0))).reshape(self._planes, -1, FACE, FACE)
        positions = np.repeat(runs, 2, axis=1).reshape(self._planes, -1, FACE)
        used_positions = positions.shape[1] - spare_taps  # those at the very end are never read
        return positions[:, :used_positions].reshape(self._planes, -1)

    def _choose_bands(self, cores: int) -> _Bands:
        """Cut each plane into bands that are as low as this many cores allow."""
        if self._planes > cores:
            raise ValueError(
                f"DepthwiseKernel needs a core for each {FACE} of {self._channels} channels, and has {cores}"
            )
        _, width = self._hw
        output_height, _ = self.output_hw
        stride = self._stride
        per_plane = fewest_parts(output_height, min(cores // self._planes, MAX_BANDS))
        output_rows = math.ceil(output_height / per_plane)

        # One row's right border is the next row's left one, so a row takes its width and one border.
        bordered_width = width + self._size // 2
        pitch = round_up(math.ceil(bordered_width / stride), VECTOR_ROWS)
        input_rows_per_parity = output_rows + (self._size - 1) // stride
        input_positions = input_rows_per_parity * stride * pitch
        overrun_tiles = stride + 1  # the last output tile reads on past the band
        return _Bands(
            per_plane=per_plane,
            pitch=pitch,
            input_tiles=math.ceil(input_positions / POSITIONS) + overrun_tiles,
            output_tiles=math.ceil(output_rows * pitch / POSITIONS),
        )

    def _program_for(self, cores: int, input_dtype: Dtype) -> Program:
        """Return the program with the buffers, constants and cores that this grid and this input call for."""
        height, width = self._hw
        output_height, output_width = self.output_hw
        output_dtype = self._precision.activations
        weight_dtype = self._precision.weights
        bands = self._choose_bands(cores)
        input_bytes = self._stride * bands.input_tiles * TILE_BYTES[input_dtype]
        band_bytes = input_bytes + bands.output_tiles * TILE_BYTES[output_dtype]
        if band_bytes > BAND_BYTES:
            raise ValueError(f"DepthwiseKernel cannot run {height}x{width}x{self._channels}: a band does not fit L1")

        # Their pages are positions, so that a tile can start at any position.
        rows = Buffer(input_dtype, bands.input_tiles, "source", page=_position_bytes(input_dtype))
        buffers = {
            "rows": rows,
            "odd_rows": rows if self._stride == 2 else replace(rows, tiles=1),
            "weights": Buffer(weight_dtype, 2, "source", page=_position_bytes(weight_dtype)),
            "out": Buffer(output_dtype, bands.output_tiles, "source"),
            "bias": Buffer("float32", 1),
            "sum": Buffer("float32", 1),  # of this band
            "sums": Buffer("float32", 1),  # of all the plane's bands
            "mean": Buffer("float32", 1),
        }
        constants = {
            "HEIGHT": height,
            "WIDTH": width,
            "OUT_HEIGHT": output_height,
            "OUT_WIDTH": output_width,
            "SIZE": self._size,
            "STRIDE": self._stride,
            "CHANNEL_TILES": math.ceil(self._channels / TILE),
            "BANDS": bands.per_plane,
            "PITCH": bands.pitch,
            "PLANES": self._planes,
            "READS_PLANES": self._reads_planes,
            "ROW_PAGES": bands.input_tiles * POSITIONS,
            "IN_BYTES": _position_bytes(input_dtype),
            "OUT_BYTES": _position_bytes(output_dtype),
            "WEIGHT_BYTES": self._taps.array.shape[1] * item_bytes(weight_dtype),
            **self._activation.constants,
        }
        return replace(self.program, buffers=buffers, constants=constants, cores=self._planes * bands.per_plane)

    def _checked_dtype(self, x: Tensor) -> Dtype:
        if self._reads_planes:
            return require_planes(x, self._hw, self._channels, "DepthwiseKernel's input")
        return require_map(x, math.prod(self._hw), self._channels, "DepthwiseKernel's input")


def _position_bytes(dtype: Dtype) -> int:
    return FACE * item_bytes(dtype)
