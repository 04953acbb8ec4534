"""The stem kernel: uint8 image rows to the first feature map, as one Tensix program across the core grid."""

import math
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import expit

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Constant
from tt_sceneseg.hardware import tensix
from tt_sceneseg.hardware.formats import TILE, Dtype, Memory, Tensor
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer
from tt_sceneseg.reference.config import INPUT_HW
from tt_sceneseg.tt.common.programs import FACE, VECTOR_ROWS, program_of
from tt_sceneseg.tt.common.terms import bf16_terms

CHANNELS = 3  # of the image
OUTPUTS = TILE  # the stem's channels, which fill one tile's width
WINDOW = 3  # its height and its width
STRIDE = 2
ROW_TAPS = WINDOW * CHANNELS
TAPS = WINDOW * ROW_TAPS
# The column of a patch tile that holds each tap. A spare column precedes each row of the window; see stem_gather.h.
PATCH_COLUMNS = np.arange(WINDOW * (1 + ROW_TAPS)).reshape(WINDOW, -1)[:, 1:].ravel()

LIMBS = 4  # of the exact form
ROUNDS_TO_LARGEST_LIMB = 15.49
TINY = 1e-30  # stands for the largest weight of a channel whose weights are all zero


class Debug(IntEnum):
    """Says what the kernel returns. stem_compute.cpp has the same numbers."""

    OFF = 0
    FIRST_PRODUCT = 1
    BIAS = 2
    ALL_PRODUCTS = 3


def leading_limb(weight: np.ndarray) -> np.ndarray:
    """Return the leading bits of (taps, channels) weights, which the matrix unit multiplies by pixels without loss.

    A limb is a whole number up to 15, times a power of two for its channel. A uint8 pixel times a limb fits the unit's
    12-bit product at any alignment, so nothing is shifted out.
    """
    largest = np.maximum(np.abs(weight).max(axis=0), TINY)
    power_of_two = 2.0 ** np.ceil(np.log2(largest / ROUNDS_TO_LARGEST_LIMB))
    return (np.round(weight / power_of_two) * power_of_two).astype(np.float32)


def limb_terms(weight: np.ndarray) -> list[np.ndarray]:
    """Split weights into four limbs and a bf16 term for the little that those leave, and return them smallest first."""
    limbs = []
    remainder = weight.astype(np.float64)
    for _ in range(LIMBS):
        limb = leading_limb(remainder)
        limbs.append(limb)
        remainder = remainder - limb
    return [*bf16_terms(remainder, 1), *reversed(limbs)]


def _three_passes(high: np.ndarray, low: np.ndarray) -> list[np.ndarray]:
    """Return the weights of each pass for two bf16 terms. The high term takes two: its limb, and its other bits.

    In a single pass, the alignment of its products would cost 1e-3 of the output's range.
    """
    limb = leading_limb(high)
    return [limb, high - limb, low]


class StemKernel:
    """Computes SiLU of the 3 x 3, stride 2 convolution plus a bias map, as (1, 1, pixels, 32): `kernel(image, bias)`.

    `image` is uint8 row pages, (1, 1, H, W * 3). `w_u8` and the bias map come from `stem_fold`. Given that map as
    `compact_bias`, the kernel keeps only its four distinct rows, and `kernel(image)` reads no map at all.

    It uses two bf16 weight terms. With `exact` it uses five, which lose nothing in the matrix unit. `w_tiles` has a
    tile for each term, whose rows are the taps by window row, window column and channel.
    """

    def __init__(
        self,
        w_u8: np.ndarray,
        input_hw: tuple[int, int] = INPUT_HW,
        exact: bool = False,
        compact_bias: np.ndarray | None = None,
        *,
        dtype: Dtype = "float32",
        memory: Memory = "dram",
    ) -> None:
        height, width = input_hw
        _check_sizes(w_u8, height, width)
        self.input_hw = (height, width)
        self._output_pixels = (height // STRIDE) * (width // STRIDE)
        self._output_dtype = dtype
        self._output_memory = memory

        by_tap = np.asarray(w_u8, np.float32).transpose(2, 3, 1, 0).reshape(TAPS, OUTPUTS)
        terms = np.stack(limb_terms(by_tap) if exact else bf16_terms(by_tap, 2))
        self._terms = torch.from_numpy(terms)
        self.w_tiles = np.pad(terms, ((0, 0), (0, TILE - TAPS), (0, 0))).reshape(-1, OUTPUTS)

        passes = terms if exact else np.stack(_three_passes(*terms))
        self._passes = len(passes)
        self._first_term_passes = 1 if exact else 2
        pass_tiles = np.zeros((self._passes, TILE, OUTPUTS), np.float32)
        pass_tiles[:, PATCH_COLUMNS] = passes
        self._weights = Constant(pass_tiles.reshape(-1, OUTPUTS), "bfloat16")

        self._bias_map: np.ndarray | None = None
        self._compact: Constant | None = None
        if compact_bias is not None:
            self._bias_map = np.array(compact_bias, np.float32).reshape(-1, OUTPUTS)
            self._compact = Constant(self._compacted(self._bias_map))

        self.program = replace(
            program_of(Path(__file__).with_name("stem_*.cpp")),
            buffers={
                "reader_patches": Buffer("bfloat16"),
                "writer_patches": Buffer("bfloat16"),
                "reader_segments": Buffer("bfloat16", 1),
                "writer_segments": Buffer("bfloat16", 1),
                "weights": Buffer("bfloat16", self._passes),
                "bias": Buffer("float32"),
                "out": Buffer(dtype, 4),
            },
        )

    def __call__(self, image: Tensor, bias: Tensor | None = None, debug: int = 0) -> Tensor:
        """Run the stem. `debug` 1 returns the first term's product, 2 the bias, and 3 the sum of all the products."""
        if debug not in list(Debug):
            raise ValueError(f"debug must be 0, 1, 2 or 3, not {debug}")
        if bias is None and self._compact is None:
            raise ValueError("StemKernel needs a bias map: in the call, or as compact_bias")
        return backend_of(image).placed(None, self._output_memory).fused(self, image, bias, debug=debug)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._weights.resident.clear()
        if self._compact is not None:
            self._compact.resident.clear()

    def on_tensix(self, image: Tensor, bias: Tensor | None, debug: int) -> Tensor:
        """Launch the program. Without a bias map it reads the compact bias."""
        self._check(image, bias)
        ops = backend_of(image)
        device = image.device()
        ops.require(image, "uint8", "row_major", "StemKernel's image")
        uses_compact_bias = bias is None
        if uses_compact_bias and self._compact is not None:
            bias = ops.constant(self._compact)
        ops.require(bias, "float32", "tile", "StemKernel's bias map")

        tiles = self._output_pixels // TILE
        constants = {
            "TILES": tiles,
            "OUT_WIDTH": self.input_hw[1] // STRIDE,
            "PASSES": self._passes,
            "FIRST_TERM_PASSES": self._first_term_passes,
            "COMPACT_BIAS": uses_compact_bias,
            "DEBUG": debug,
        }
        program = replace(self.program, constants=constants, cores=min(tiles, math.prod(grid_of(device))))
        y = empty(device, (1, 1, self._output_pixels, OUTPUTS), self._output_dtype, memory=self._output_memory)
        return program.launch(image=image, weights=ops.constant(self._weights), bias=bias, y=y)

    def on_torch(self, image: torch.Tensor, bias: torch.Tensor | None, debug: int) -> torch.Tensor:
        """Compute the same products in torch."""
        self._check(image, bias)
        patches = self._patches(image)
        first_term, *other_terms = self._terms
        total = patches @ first_term
        if debug != Debug.FIRST_PRODUCT:
            for term in other_terms:
                total = torch.addmm(total, patches, term)

        bias_map = torch.from_numpy(self._bias_map) if bias is None else bias.reshape(-1, OUTPUTS)
        if debug == Debug.OFF:
            y = F.silu(total + bias_map)
        elif debug == Debug.BIAS:
            y = bias_map.clone()
        else:
            y = total
        return backend_of(y).cast(y, self._output_dtype)[None, None]

    def predict(self, image: np.ndarray, bias_map: np.ndarray) -> np.ndarray:
        """Return the program's output by `tensix.matmul`. No intermediate is rounded to less than float32."""
        patches = np.zeros((self._output_pixels, TILE), np.float32)
        patches[:, PATCH_COLUMNS] = self._patches(torch.from_numpy(image)).numpy()
        products = tensix.matmul(np.tile(patches, self._passes), self._weights.array)
        total = (products + bias_map.reshape(-1, OUTPUTS)).astype(np.float64)
        return (total * expit(total))[None, None]

    def _patches(self, image: torch.Tensor) -> torch.Tensor:
        """Return a row for each output pixel, with the values under its taps."""
        rows = image.reshape(self.input_hw[0], -1).float()
        padded = F.pad(rows, (CHANNELS, 0, 1, 0))  # one pixel to the left, and one row above
        windows = padded.unfold(0, WINDOW, STRIDE).unfold(1, ROW_TAPS, STRIDE * CHANNELS)
        return windows.reshape(-1, TAPS)

    def _compacted(self, bias_map: np.ndarray) -> np.ndarray:
        """Return one tile whose first two faces hold the four blocks that stem_compute.cpp describes."""
        if len(bias_map) != self._output_pixels:
            raise ValueError(f"compact_bias needs {self._output_pixels} rows, not {len(bias_map)}")
        image = bias_map.reshape(self.input_hw[0] // STRIDE, -1, OUTPUTS)
        top_row = image[0]
        last_row = image[-1]
        rows_differ = (image[1:] != last_row).any()
        columns_differ = (image[:, 1:] != image[:, -1:]).any()
        if rows_differ or columns_differ:
            raise ValueError("compact_bias may differ only in its top row and left column; pass this map in the call")

        inside = slice(-VECTOR_ROWS, None)
        at_left_edge = slice(VECTOR_ROWS)
        blocks = np.stack([last_row[inside], last_row[at_left_edge], top_row[inside], top_row[at_left_edge]])
        # In a face, a block's four pixels come with their first 16 channels, and then with their other 16.
        by_half = blocks.reshape(len(blocks), VECTOR_ROWS, 2, FACE).swapaxes(1, 2)
        left_face, right_face = by_half.reshape(2, FACE, FACE)
        return np.pad(np.hstack([left_face, right_face]), ((0, TILE - FACE), (0, 0)))

    def _check(self, image: Tensor, bias: Tensor | None) -> None:
        height, width = self.input_hw
        rows_shape = (1, 1, height, width * CHANNELS)
        if tuple(image.shape) != rows_shape:
            raise ValueError(f"StemKernel takes row pages of shape {rows_shape}, not {tuple(image.shape)}")
        if bias is None:
            return
        shape = tuple(bias.shape)
        map_shape = (self._output_pixels, OUTPUTS)
        if shape[-2:] != map_shape or math.prod(shape) != math.prod(map_shape):
            raise ValueError(f"StemKernel takes a bias map of shape {(1, 1, *map_shape)}, not {shape}")


def _check_sizes(w_u8: np.ndarray, height: int, width: int) -> None:
    weight_shape = (OUTPUTS, CHANNELS, WINDOW, WINDOW)
    if np.shape(w_u8) != weight_shape:
        raise ValueError(f"StemKernel takes weights of shape {weight_shape}, not {np.shape(w_u8)}")
    tile_width = STRIDE * TILE  # the image's pixels under one tile
    if height < STRIDE or height % STRIDE or width < tile_width or width % tile_width:
        raise ValueError(
            f"StemKernel cannot run {height}x{width}: the height must be even and the width a multiple of {tile_width},"
            " so that each output row is a whole number of tiles"
        )
