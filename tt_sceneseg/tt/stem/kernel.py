"""The stem kernel: uint8 image rows to the first feature map, as one Tensix program across the core grid."""

import math
from dataclasses import replace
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
from tt_sceneseg.tt.common.programs import program_of
from tt_sceneseg.tt.layers import bf16_terms

TAPS = 27
PATCH_COLUMNS = np.array([10 * (tap // 9) + 1 + tap % 9 for tap in range(TAPS)])  # see kernels/stem_gather.h
LIMBS = 4


def leading_limb(weight: np.ndarray) -> np.ndarray:
    """The leading bits of (taps, channels) weights, which the matrix unit multiplies by uint8 pixels without loss.

    A limb is a whole number up to 15, times a power of two for its channel. A pixel times a limb fits the unit's
    12-bit product at any alignment, so nothing is shifted out.
    """
    step = 2.0 ** np.ceil(np.log2(np.maximum(np.abs(weight).max(0), 1e-30) / 15.49))
    return (np.round(weight / step) * step).astype(np.float32)


def limb_terms(weight: np.ndarray) -> list[np.ndarray]:
    """Four limbs and the little that they leave, smallest first."""
    rest, terms = weight.astype(np.float64), []
    for _ in range(LIMBS):
        terms.append(leading_limb(rest))
        rest = rest - terms[-1]
    return [*bf16_terms(rest, 1), *reversed(terms)]


class StemKernel:
    """`kernel(image, bias)` is SiLU of the 3 x 3, stride 2 convolution plus the bias map, as (1, 1, pixels, 32).

    `image` is uint8 row pages, (1, 1, H, W * 3), and `w_u8` and the map come from `stem_fold`. Given that map as
    `compact_bias`, the kernel keeps only its four distinct rows, and `kernel(image)` reads no map at all.
    It uses two bf16 weight terms; with `exact`, five that lose nothing in the matrix unit.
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
        self._dtype, self._memory = dtype, memory  # of the output
        height, width = self.input_hw = tuple(input_hw)
        if np.shape(w_u8) != (TILE, 3, 3, 3):
            raise ValueError(f"StemKernel takes weights of shape (32, 3, 3, 3), not {np.shape(w_u8)}")
        if height < 2 or height % 2 or width < 64 or width % 64:
            raise ValueError(
                f"StemKernel cannot run {height}x{width}: the height must be even and the width a multiple of 64,"
                " so that each output row is a whole number of tiles"
            )
        self._pixels = height * width // 4
        by_tap = np.asarray(w_u8, np.float32).transpose(2, 3, 1, 0).reshape(TAPS, TILE)
        terms = np.stack(limb_terms(by_tap) if exact else bf16_terms(by_tap, 2))
        self.w_tiles = np.pad(terms, ((0, 0), (0, TILE - TAPS), (0, 0))).reshape(
            -1, TILE
        )  # rows: term, ky, kx, channel
        self._terms = torch.from_numpy(terms)
        # The high term takes two passes, its limb and its other bits. In one, alignment would cost 1e-3 of the range.
        limb = leading_limb(terms[0])
        passes = terms if exact else np.stack([limb, terms[0] - limb, terms[1]])
        self._passes = len(passes)
        tiles = np.zeros((len(passes), TILE, TILE), np.float32)
        tiles[:, PATCH_COLUMNS] = passes
        self._weights = Constant(tiles.reshape(-1, TILE), "bfloat16")
        self._bias_map = None if compact_bias is None else np.array(compact_bias, np.float32).reshape(-1, TILE)
        self._compact = None if self._bias_map is None else Constant(self._compacted(self._bias_map))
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
        """`debug` 1 returns the first term's product, 2 the bias, and 3 the sum of all the products."""
        if debug not in (0, 1, 2, 3):
            raise ValueError(f"debug must be 0, 1, 2 or 3, not {debug}")
        if bias is None and self._compact is None:
            raise ValueError("StemKernel needs a bias map: in the call, or as compact_bias")
        return backend_of(image).placed(None, self._memory).fused(self, image, bias, debug=debug)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        for constant in filter(None, (self._weights, self._compact)):
            constant.resident.clear()

    def on_tensix(self, image: Tensor, bias: Tensor | None, debug: int) -> Tensor:
        self._check(image, bias)
        ops, tiles = backend_of(image), self._pixels // TILE
        ops.require(image, "uint8", "row_major", "StemKernel's image")
        if compact := self._compact if bias is None else None:
            bias = ops.constant(compact)
        ops.require(bias, "float32", "tile", "StemKernel's bias map")
        constants = {"TILES": tiles, "OUT_WIDTH": self.input_hw[1] // 2, "PASSES": self._passes}
        constants |= {"COMPACT_BIAS": compact is not None, "DEBUG": debug}
        constants["FIRST_TERM_PASSES"] = self._passes - len(self._terms) + 1
        program = replace(self.program, constants=constants, cores=min(tiles, math.prod(grid_of(image.device()))))
        y = empty(image.device(), (1, 1, self._pixels, TILE), self._dtype, memory=self._memory)
        return program.launch(image=image, weights=ops.constant(self._weights), bias=bias, y=y)

    def on_torch(self, image: torch.Tensor, bias: torch.Tensor | None, debug: int) -> torch.Tensor:
        self._check(image, bias)
        patches = self._patches(image)
        first, *others = self._terms
        total = patches @ first
        for term in others if debug != 1 else ():
            total = torch.addmm(total, patches, term)
        bias_map = torch.from_numpy(self._bias_map) if bias is None else bias.reshape(-1, TILE)
        y = F.silu(total + bias_map) if debug == 0 else bias_map.clone() if debug == 2 else total
        return backend_of(y).cast(y, self._dtype)[None, None]

    def predict(self, image: np.ndarray, bias_map: np.ndarray) -> np.ndarray:
        """The program's output by `tensix.matmul`. No intermediate is rounded to less than float32."""
        patches = np.zeros((self._pixels, TILE), np.float32)
        patches[:, PATCH_COLUMNS] = self._patches(torch.from_numpy(image)).numpy()
        total = tensix.matmul(np.tile(patches, self._passes), self._weights.array)
        total = (total + bias_map.reshape(-1, TILE)).astype(np.float64)
        return (total * expit(total))[None, None]

    def _patches(self, image: torch.Tensor) -> torch.Tensor:
        padded = F.pad(image.reshape(self.input_hw[0], -1).float(), (3, 0, 1, 0))
        return padded.unfold(0, 3, 2).unfold(1, 9, 6).reshape(-1, TAPS)

    def _compacted(self, bias_map: np.ndarray) -> np.ndarray:
        """The four blocks that kernels/stem_compute.cpp describes, in the first two faces of one tile."""
        if len(bias_map) != self._pixels:
            raise ValueError(f"compact_bias needs {self._pixels} rows, not {len(bias_map)}")
        grid = bias_map.reshape(self.input_hw[0] // 2, -1, TILE)
        if (grid[1:] != grid[-1]).any() or (grid[:, 1:] != grid[:, -1:]).any():
            raise ValueError("compact_bias may differ only in its top row and left column; pass this map in the call")
        blocks = np.stack([grid[-1, -4:], grid[-1, :4], grid[0, -4:], grid[0, :4]])
        faces = blocks.reshape(4, 4, 2, 16).swapaxes(1, 2).reshape(2, 16, 16)
        return np.pad(np.hstack(list(faces)), ((0, 16), (0, 0)))

    def _check(self, image: Tensor, bias: Tensor | None) -> None:
        rows = (1, 1, self.input_hw[0], self.input_hw[1] * 3)
        if tuple(image.shape) != rows:
            raise ValueError(f"StemKernel takes row pages of shape {rows}, not {tuple(image.shape)}")
        if bias is not None and (tuple(bias.shape)[-2:], math.prod(bias.shape)) != (
            (self._pixels, TILE),
            self._pixels * TILE,
        ):
            raise ValueError(
                f"StemKernel takes a bias map of shape (1, 1, {self._pixels}, 32), not {tuple(bias.shape)}"
            )
