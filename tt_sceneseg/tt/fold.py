"""Folds a decoder block's upsampling and skip link into its first convolution.

That is possible because nothing nonlinear lies between them. An output pixel then depends on 2 x 2 pixels of the small
map, by weights that differ with the parity of its row and that of its column. The two parities of the column are one
convolution with twice the channels, so there is one convolution for the even rows and one for the odd rows.

The skip link becomes a 3 x 3 convolution. The biases become one bias that differs at the border, where some taps fall
on the padding.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import EXACT, Conv, Precision, Tiling
from tt_sceneseg.reference.config import Block
from tt_sceneseg.reference.parameters import LayerWeights, Weights
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.interleave.kernel import InterleaveKernel
from tt_sceneseg.tt.tilings import input_place

# Which of a window's three taps are inside the image, for a first, an inner and a last row or column.
TAPS_INSIDE = np.array([[0, 1, 1], [1, 1, 1], [1, 1, 0]])
# The padding at the top, bottom, left and right. An even row looks up in the small map, and an odd one down.
ROW_PADDINGS = ((1, 0, 1, 1), (0, 1, 1, 1))
SKIP_PADDING = (1, 1, 1, 1)


class Folded(NamedTuple):
    """The weights of the three layers once they are folded."""

    rows: list[np.ndarray]  # for even and for odd rows: (2 * out, in, 2, 2), with the odd columns' channels first
    skip: np.ndarray | None  # (out, skip, 3, 3)
    bias: np.ndarray  # (3, 3, out): top, inside and bottom by left, inside and right


def fold_of(block: Block, weights: Weights) -> Folded:
    """Fold a decoder block's first layers."""
    by_role = {role: weights[layer.key] for role, layer in block.layers.items()}
    return fold(by_role["upsample"], by_role.get("skip"), by_role["conv0"])


def fold(upsample: LayerWeights, skip: LayerWeights | None, conv: LayerWeights) -> Folded:
    """Fold an upsampling, and a skip link if there is one, into the 3 x 3 convolution that reads their sum."""
    taps = _by_position(conv.weight)
    rows = _row_weights(taps, _by_position(upsample.weight))

    skip_weight = None
    input_bias = upsample.bias
    if skip is not None:
        skip_weight = (taps @ skip.weight[:, :, 0, 0]).transpose(2, 3, 0, 1)
        input_bias = input_bias + skip.bias

    bias_by_tap = (taps @ input_bias).astype(np.float64)
    bias = conv.bias + np.einsum("yi,xj,ijo->yxo", TAPS_INSIDE, TAPS_INSIDE, bias_by_tap)
    return Folded(rows, skip_weight, bias)


def _by_position(weight: np.ndarray) -> np.ndarray:
    """Return a layer's weights as one matrix for each position of its window."""
    return np.ascontiguousarray(weight.transpose(2, 3, 0, 1))


def _row_weights(taps: np.ndarray, children: np.ndarray) -> list[np.ndarray]:
    """Return the weights of the even rows' convolution and of the odd rows'.

    The upsampling turns each pixel of the small map, a parent, into 2 x 2 children. `children` has a matrix for each
    of those, and `taps` one for each of the convolution's 3 x 3 taps.
    """
    outputs = taps.shape[2]
    inputs = children.shape[2]
    # The axes are: the row's parity, the half of the channels, the 2 x 2 window, the outputs, and the inputs.
    weights = np.zeros((2, 2, 2, 2, outputs, inputs), np.float32)
    for row_parity, column_parity, tap_y, tap_x in product(range(2), range(2), range(3), range(3)):
        window_y, child_y = _meeting(row_parity, tap_y)
        window_x, child_x = _meeting(column_parity, tap_x)
        half = 1 - column_parity  # the odd columns come first
        weights[row_parity, half, window_y, window_x] += taps[tap_y, tap_x] @ children[child_y, child_x].T
    return [np.concatenate(list(halves.transpose(0, 3, 4, 1, 2))) for halves in weights]


def _meeting(parity: int, tap: int) -> tuple[int, int]:
    """Return what a tap meets along one axis: the parent's index in the 2 x 2 window, and which child of it."""
    parent, child = divmod(parity + tap - 1, 2)  # the parent is -1, 0 or 1: before, at or after the output's own
    window_start = parity - 1
    return parent - window_start, child


class FoldedUpsampling:
    """Runs the folded layers and their GELU, and returns a row-major map.

    `following` is the tiling of the convolution that reads that map, so that it is written where that one wants it.
    """

    def __init__(
        self,
        folded: Folded,
        precision: Precision = EXACT,
        skip_precision: Precision = EXACT,
        tiling: Tiling | None = None,
        skip_tiling: Tiling | None = None,
        following: Tiling | None = None,
    ) -> None:
        self._bias = folded.bias
        self._dtype = precision.activations
        self._following = following
        self._row_convs = [
            Conv(weight, padding=padding, precision=precision, tiling=tiling, output_layout="row_major")
            for weight, padding in zip(folded.rows, ROW_PADDINGS, strict=True)
        ]
        self._skip_conv = None
        if folded.skip is not None:
            self._skip_conv = Conv(
                folded.skip,
                padding=SKIP_PADDING,
                precision=skip_precision,
                tiling=skip_tiling,
                output_layout="row_major",
            )
        self._kernels: dict[tuple[int, int], InterleaveKernel] = {}  # by the output's size

    def __call__(self, x: FeatureMap, skip: FeatureMap | None) -> FeatureMap:
        ops = backend_of(x.tensor)
        height, width = x.hw
        output_hw = (2 * height, 2 * width)
        if output_hw not in self._kernels:
            self._kernels[output_hw] = InterleaveKernel(self._bias, output_hw, self._dtype)

        even, odd = (ops.conv2d(x.tensor, conv, 1, x.hw) for conv in self._row_convs)
        linked = None
        if self._skip_conv is not None and skip is not None:
            linked = ops.conv2d(skip.tensor, self._skip_conv, 1, output_hw)

        place = input_place(self._following, x.tensor, output_hw, channels=self._bias.shape[-1])
        placed = ops.placed(None, "dram" if place == "dram" else "l1")
        return FeatureMap(placed.fused(self._kernels[output_hw], even, odd, linked, place=place), output_hw)
