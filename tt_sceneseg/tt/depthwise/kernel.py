"""The depthwise convolution with its bias, SiLU and the squeeze's mean, as one Tensix program."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from tt_sceneseg.backends import backend_of, rounding
from tt_sceneseg.backends.base import Constant, Precision
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Tensor
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.tt.common.programs import FACE, bias_vectors, item_bytes, program_of, require_map

POSITIONS = 64  # in a flat tile; see kernels/depthwise_layout.h. The bands' sums must fit one too.
ROOM = 800 << 10  # of a core's L1, for a band's input and output


class DepthwiseKernel:
    """`kernel(x)` gives the output map, and the float32 mean of its pixels as one row. Both are in L1."""

    def __init__(
        self, weight: np.ndarray, bias: np.ndarray, hw: tuple[int, int], stride: int, precision: Precision
    ) -> None:
        self._channels, self._size = len(weight), weight.shape[-1]
        if weight.shape[1:] not in ((1, 3, 3), (1, 5, 5)) or stride not in (1, 2) or self._channels % FACE:
            raise ValueError(
                f"DepthwiseKernel cannot run weights of shape {weight.shape} at stride {stride}: it takes 3 x 3 or"
                f" 5 x 5, stride 1 or 2, and a multiple of {FACE} channels"
            )
        if "bfloat8_b" in (precision.weights, precision.activations):
            raise ValueError("DepthwiseKernel takes no bfloat8_b, whose rows cannot be addressed one by one")
        self._hw, self._stride, self._precision = hw, stride, precision
        self.output_hw = math.ceil(hw[0] / stride), math.ceil(hw[1] / stride)
        self._weight, self._bias = self._kept(torch.tensor(weight, dtype=torch.float32)), bias_vectors(bias)
        self._taps = Constant(self._tap_pages(), precision.weights, "row_major")
        self.program = replace(
            program_of(Path(__file__).with_name("depthwise_*.cpp")),
            fidelity=precision.fidelity,
            semaphores=1,
            outputs=("y", "mean"),
        )

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return backend_of(x).placed(None, "l1").fused(self, x)

    def on_tensix(self, x: Tensor) -> tuple[Tensor, Tensor]:
        ops, device = backend_of(x), x.device()
        return self._for(ops.cores, self._checked(x)).launch(
            x=x if x.is_sharded() else ops.move(x, "l1"),  # a read from DRAM could not start at any pixel
            weights=ops.constant(self._taps),
            bias=ops.constant(self._bias),
            y=empty(
                device, (1, 1, math.prod(self.output_hw), self._channels), self._precision.activations, memory="l1"
            ),
            mean=empty(device, (1, 1, 1, self._channels), memory="l1"),
        )

    def on_torch(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        self._checked(x)

        def convolve(weight: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
            image = x.reshape(1, *self._hw, -1).permute(0, 3, 1, 2)
            y = F.conv2d(image, weight, None, self._stride, self._size // 2, groups=self._channels)
            return y.permute(0, 2, 3, 1).reshape(1, 1, -1, self._channels)

        sums = rounding.product(convolve, self._weight, x, self._precision.fidelity)
        y = rounding.stored(F.silu(sums + backend_of(x).constant(self._bias)[0]), self._precision.activations)
        return y, rounding.cut(y, rounding.OPERAND_BITS).mean(-2, keepdim=True)

    def _kept(self, weight: torch.Tensor) -> torch.Tensor:
        """In an elementwise product the weights are the left operand."""
        bits = rounding.LEFT_BITS[self._precision.fidelity in ("HiFi3", "HiFi4")]
        return rounding.rounded(weight, min(bits, 8) if self._precision.weights == "bfloat16" else bits)

    def _tap_pages(self) -> np.ndarray:
        """A page for each plane, with a position for each tap, and each run of 16 taps twice."""
        taps = self._weight.reshape(-1, FACE, self._size**2).transpose(1, 2).numpy()
        runs = np.pad(taps, ((0, 0), (0, -(self._size**2) % FACE), (0, 0))).reshape(len(taps), -1, 1, FACE, FACE)
        positions = np.repeat(runs, 2, axis=2).reshape(len(taps), -1, FACE)
        return positions[:, : positions.shape[1] - (-(self._size**2) % FACE)].reshape(len(taps), -1)

    def _for(self, cores: int, dtype: Dtype) -> Program:
        (height, width), (out_height, out_width), stride = self._hw, self.output_hw, self._stride
        planes, out_dtype, weight_dtype = self._channels // FACE, self._precision.activations, self._precision.weights
        if planes > cores:
            raise ValueError(
                f"DepthwiseKernel needs a core for each {FACE} of {self._channels} channels, and has {cores}"
            )
        rows = math.ceil(out_height / min(cores // planes, POSITIONS))
        bands, pitch = math.ceil(out_height / rows), 4 * math.ceil((width + self._size // 2) / stride / 4)
        row_slots = rows + (self._size - 1) // stride
        in_tiles = (
            math.ceil(stride**2 * row_slots * pitch / POSITIONS) + stride + 1
        )  # the last tile reads on past the band
        out_tiles = math.ceil(rows * pitch / POSITIONS)
        if in_tiles * TILE_BYTES[dtype] + out_tiles * TILE_BYTES[out_dtype] > ROOM:
            raise ValueError(f"DepthwiseKernel cannot run {height}x{width}x{self._channels}: a band does not fit L1")
        buffers = {
            "rows": Buffer(dtype, in_tiles, "source", page=FACE * item_bytes(dtype)),
            "weights": Buffer(weight_dtype, 2, "source", page=FACE * item_bytes(weight_dtype)),
            "out": Buffer(out_dtype, out_tiles, "source"),
            **{name: Buffer("float32", 1) for name in ("bias", "sum", "sums", "mean")},
        }
        constants = {
            **{"HEIGHT": height, "WIDTH": width, "OUT_HEIGHT": out_height, "OUT_WIDTH": out_width},
            **{"SIZE": self._size, "STRIDE": stride, "CHANNEL_TILES": math.ceil(self._channels / TILE)},
            **{"BANDS": bands, "PITCH": pitch, "ROW_SLOTS": row_slots, "ROW_PAGES": in_tiles * POSITIONS},
            **{"IN_BYTES": FACE * item_bytes(dtype), "OUT_BYTES": FACE * item_bytes(out_dtype)},
            "WEIGHT_BYTES": self._taps.array.shape[1] * item_bytes(weight_dtype),
        }
        return replace(self.program, buffers=buffers, constants=constants, cores=planes * bands)

    def _checked(self, x: Tensor) -> Dtype:
        return require_map(x, math.prod(self._hw), self._channels, "DepthwiseKernel's input")
