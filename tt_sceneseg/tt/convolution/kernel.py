"""A convolution with its halo, its bias and its activation, as one Tensix program on maps in planes."""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import torch
import torch.nn.functional as F

from tt_sceneseg.backends import backend_of, rounding
from tt_sceneseg.backends.base import Constant, Precision
from tt_sceneseg.hardware.formats import TILE, Dtype, Tensor
from tt_sceneseg.program.program import Buffer
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.common.bias_terms import bias_terms
from tt_sceneseg.tt.common.functions import Activation
from tt_sceneseg.tt.common.programs import FACE, item_bytes, program_of
from tt_sceneseg.tt.convolution.division import Division, Shape, quickest_division
from tt_sceneseg.tt.fold import Folded
from tt_sceneseg.tt.planes.kernel import Planes, empty_planes, require_planes

SQUARE = 4  # the pixels that an upsampling makes of one
KINDS = 9  # of places: first, inner and last rows by first, inner and last columns


def takes(precision: Precision) -> bool:
    """Say whether the kernel can run a layer of this precision."""
    return precision.activations == "bfloat16" and precision.weights != "float32"


class ConvolutionKernel:
    """Runs a 3 x 3 convolution, or a folded upsampling with its skip link. The two functions below build them.

    Its weights have the shape (rows, columns, inputs, outputs) of the window, and are rounded already. `bias` has a row
    for each kind of place. An upsampling has a window of 2 x 2, and its outputs are those of the four pixels in turn.
    """

    def __init__(
        self,
        weights: torch.Tensor,
        skip_weights: torch.Tensor | None,
        bias: torch.Tensor,
        activation: str | None,
        precision: Precision,
    ) -> None:
        self._size, _, self._inputs, columns = weights.shape
        self._upsamples = self._size == 2
        self._outputs = columns // SQUARE if self._upsamples else columns
        if self._inputs % TILE or (self._upsamples and self._outputs % FACE) or not takes(precision):
            raise ValueError(
                f"ConvolutionKernel cannot run {self._inputs} inputs and {self._outputs} outputs at {precision}:"
                f" it takes a multiple of {TILE} inputs, to upsample a multiple of {FACE} outputs, and no float32"
            )
        self._weights = weights
        self._skip_weights = weights[:, :, :0] if skip_weights is None else skip_weights
        self._bias_terms = bias_terms(bias, "bfloat16", precision.fidelity)
        self._activation = Activation(activation, precision.function)
        self._precision = precision
        self._constants: dict[int, tuple[Constant, Constant]] = {}  # by the width of a block
        self.program = replace(
            program_of(Path(__file__).with_name("convolution_*.cpp")), fidelity=precision.fidelity, semaphores=1
        )

    def __call__(self, x: Planes, skip: Planes | None = None) -> Planes:
        """`skip` has the size of `x`, with 2 x 2 pixels of the skip link in each of its own."""
        y = backend_of(x.tensor).placed(None, "l1").fused(self, x.tensor, skip and skip.tensor, hw=x.hw)
        return Planes(y, self._output_hw(x.hw), self._outputs)

    def on_tensix(self, x: Tensor, skip: Tensor | None, hw: tuple[int, int]) -> Tensor:
        self._check(x, skip, hw)
        ops = backend_of(x)
        skip_pairs = self._skip_weights.shape[2] // TILE
        column_tiles = math.ceil(self._weights.shape[3] / TILE)
        shape = Shape(hw, self._size, self._inputs // TILE, skip_pairs, column_tiles, self._precision)
        division = quickest_division(shape, ops.cores)
        program = replace(
            self.program,
            buffers=self._buffers(division),
            constants=self._program_constants(division),
            cores=division.teams * division.members,
        )
        weights, more_weights = map(ops.constant, self._tiles_for(division.block_width))
        return program.launch(
            x=x,
            skip=more_weights if skip is None else skip,  # the C++ names this tensor even if it reads none
            weights=weights,
            more_weights=more_weights,
            y=empty_planes(x.device(), self._output_hw(hw), self._outputs, "bfloat16"),
        )

    def on_torch(self, x: torch.Tensor, skip: torch.Tensor | None, hw: tuple[int, int]) -> torch.Tensor:
        """Compute the same in torch, with a device's rounding."""
        self._check(x, skip, hw)
        multiply = partial(rounding.product, partial(_convolve, hw), fidelity=self._precision.fidelity)
        sums = multiply(x, self._weights)
        if skip is not None:
            sums += multiply(skip, self._skip_weights)
        bias = self._bias_terms.sum(1)
        if self._upsamples:
            sums = _spread(_with_bias_by_place(sums, bias))
        else:
            sums += bias[0]
        return rounding.stored(self._activation(sums), "bfloat16").reshape(1, 1, -1, self._outputs)

    def _output_hw(self, hw: tuple[int, int]) -> tuple[int, int]:
        height, width = hw
        return (2 * height, 2 * width) if self._upsamples else hw

    def _buffers(self, division: Division) -> dict[str, Buffer]:
        return {
            # Its pages are positions, so that a tile can start at any position.
            "patch": Buffer("bfloat16", division.gathered_rows, page=FACE * item_bytes("bfloat16")),
            "weights": Buffer(self._precision.weights, division.weight_tiles),
            "more_weights": Buffer("bfloat16", division.more_weight_tiles),
            "out": Buffer("bfloat16", 2 * division.block_height * division.block_width),
        }

    def _program_constants(self, division: Division) -> dict[str, int]:
        height, width = division.shape.hw
        return {
            "HEIGHT": height,
            "WIDTH": width,
            "SIZE": self._size,
            "MAP_PAIRS": division.shape.map_pairs,
            "SKIP_PAIRS": division.shape.skip_pairs,
            "OUTPUTS": self._outputs,
            "COLUMN_TILES": division.column_tiles,
            "BLOCK_HEIGHT": division.block_height,
            "BLOCK_WIDTH": division.block_width,
            "MEMBERS": division.members,
            **self._activation.constants,
        }

    def _tiles_for(self, block_width: int) -> tuple[Constant, Constant]:
        """Return the map's weights, and those of the skip link and the bias."""
        if block_width not in self._constants:
            bias_rows = F.pad(self._bias_terms.flatten(0, 1), (0, 0, 0, TILE - 2 * len(self._bias_terms)))
            more_rows = torch.cat([self._skip_weights.flatten(0, 2), bias_rows])
            self._constants[block_width] = (
                self._as_tiles(self._weights.flatten(0, 2), block_width, self._precision.weights),
                self._as_tiles(more_rows, block_width, "bfloat16"),
            )
        return self._constants[block_width]

    def _as_tiles(self, matrix: torch.Tensor, block_width: int, dtype: Dtype) -> Constant:
        """Return a matrix as one column of tiles, in the order in which the blocks use them."""
        if self._upsamples:
            # The columns come by pixel and then by plane. Taken by plane first, each tile is one plane of the upper or
            # the lower two pixels, with a face for the left one and a face for the right one.
            matrix = matrix.unflatten(1, (SQUARE, -1, FACE)).transpose(1, 2).flatten(1)
        padded = F.pad(matrix, (0, -matrix.shape[1] % TILE))
        tiles = padded.reshape(len(matrix) // TILE, TILE, -1, block_width, TILE)
        return Constant(tiles.permute(2, 0, 3, 1, 4).reshape(-1, TILE).numpy(), dtype)

    def _check(self, x: Tensor, skip: Tensor | None, hw: tuple[int, int]) -> None:
        skip_inputs = self._skip_weights.shape[2]
        if (skip is not None) != bool(skip_inputs):
            raise ValueError("ConvolutionKernel takes a skip link just if it has weights for one")
        for name, tensor, channels in [("input", x, self._inputs), ("skip link", skip, skip_inputs)]:
            what = f"ConvolutionKernel's {name}"
            if tensor is not None and require_planes(tensor, hw, channels, what) != "bfloat16":
                raise ValueError(f"{what} must be bfloat16")


def convolution(layer: LayerWeights, activation: str | None, precision: Precision) -> ConvolutionKernel:
    """Build the kernel for a 3 x 3 convolution."""
    weight, bias = (torch.tensor(array, dtype=torch.float32) for array in layer)
    if weight.shape[2:] != (3, 3):
        raise ValueError(f"ConvolutionKernel takes a window of 3 x 3, not weights of shape {tuple(weight.shape)}")
    return ConvolutionKernel(_rounded(weight, precision), None, bias[None], activation, precision)


def upsampling(folded: Folded, precision: Precision) -> ConvolutionKernel:
    """Build the kernel for a folded upsampling and its GELU. The skip link's few weights are always bf16.

    An odd row and the even row below it see the same 2 x 2 pixels, and so do an odd column and the one to its right.
    So the upper left of the four pixels that one place makes is in an odd row and an odd column.
    """
    even_rows, odd_rows = map(torch.from_numpy, folded.rows)
    weights = _rounded(torch.cat([odd_rows, even_rows]), precision)
    skip_weights = None
    if folded.skip is not None:
        skip_precision = replace(precision, weights="bfloat16")
        skip_weights = _on_squares(_rounded(torch.tensor(folded.skip, dtype=torch.float32), skip_precision))
    bias = torch.tensor(folded.bias, dtype=torch.float32).reshape(KINDS, -1).repeat(1, SQUARE)
    return ConvolutionKernel(weights, skip_weights, bias, "gelu", precision)


def _rounded(weight: torch.Tensor, precision: Precision) -> torch.Tensor:
    """Turn torch's (outputs, inputs, rows, columns) into the kernel's order, and round it."""
    return rounding.kept_weights(weight.permute(2, 3, 1, 0).contiguous(), precision.weights, precision.fidelity)


def _on_squares(taps: torch.Tensor) -> torch.Tensor:
    """Turn a 3 x 3 window on the large map into a 2 x 2 window on its squares of 2 x 2 pixels, for four outputs."""
    taps = F.pad(taps, (0, 0, 0, -taps.shape[2] % FACE))
    _, _, inputs, outputs = taps.shape
    on_pixels = torch.zeros(4, 4, inputs, 2, 2, outputs)  # the four outputs see 4 x 4 pixels
    for row, column in product(range(2), repeat=2):
        on_pixels[row : row + 3, column : column + 3, :, row, column] = taps
    by_square = on_pixels.reshape(2, 2, 2, 2, inputs, SQUARE * outputs).transpose(1, 2)
    return by_square.reshape(2, 2, SQUARE * inputs, SQUARE * outputs)


def _convolve(hw: tuple[int, int], x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return the sums at each place of the grid, as (rows, columns, outputs)."""
    image = x.reshape(1, *hw, -1).permute(0, 3, 1, 2)
    return F.conv2d(image, weights.permute(3, 2, 0, 1), padding=1)[0].permute(1, 2, 0)


def _with_bias_by_place(sums: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    first_inner_last = [slice(1), slice(1, -1), slice(-1, None)]
    for (rows, columns), its_bias in zip(product(first_inner_last, repeat=2), bias, strict=True):
        sums[rows, columns] += its_bias
    return sums


def _spread(sums: torch.Tensor) -> torch.Tensor:
    """Make 2 x 2 pixels of each place of an upsampling's grid, and drop those that lie outside the image."""
    rows, columns, _ = sums.shape
    pixels = sums.reshape(rows, columns, 2, 2, -1).transpose(1, 2).reshape(2 * rows, 2 * columns, -1)
    return pixels[1:-1, 1:-1]
