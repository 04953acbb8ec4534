"""A decoder step's upsampling and skip link, folded into its first convolution. Nothing nonlinear lies between them.

An output pixel then depends on 2 x 2 pixels of the small map, by weights that differ with its phase: the parities of
its row and column. The two phases of a row are one convolution, with twice the channels. The skip link becomes a 3 x 3
convolution, and the biases one that differs at the border, where some taps fall on the padding.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import EXACT, Conv, Precision, Tiling
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.interleave.kernel import InterleaveKernel
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.tilings import input_place


class Folded(NamedTuple):
    rows: list[np.ndarray]  # for even and odd rows: (2 * out, in, 2, 2), the odd columns' channels first
    skip: np.ndarray | None  # (out, skip, 3, 3)
    bias: np.ndarray  # (3, 3, out)


def fold(upsample: LayerWeights, skip: LayerWeights | None, conv: LayerWeights) -> Folded:
    taps, children = (np.ascontiguousarray(each.weight.transpose(2, 3, 0, 1)) for each in (conv, upsample))
    phases = np.zeros((2, 2, 2, 2, len(conv.weight), len(upsample.weight)), np.float32)
    for a, b, ky, kx in product(range(2), range(2), range(3), range(3)):
        # The tap meets a child of the small map's pixel before, at or after the output's own.
        (parent_y, child_y), (parent_x, child_x) = divmod(a + ky - 1, 2), divmod(b + kx - 1, 2)
        phases[a, 1 - b, parent_y + 1 - a, parent_x + 1 - b] += taps[ky, kx] @ children[child_y, child_x].T
    rows = [np.concatenate(list(each.transpose(0, 3, 4, 1, 2))) for each in phases]

    inside = np.array([[0, 1, 1], [1, 1, 1], [1, 1, 0]])  # the taps, for a first, an inner and a last row or column
    of_taps = taps @ (upsample.bias + (skip.bias if skip else 0))
    bias = conv.bias + np.einsum("yi,xj,ijo->yxo", inside, inside, of_taps.astype(np.float64))
    return Folded(rows, (taps @ skip.weight[:, :, 0, 0]).transpose(2, 3, 0, 1) if skip else None, bias)


class FoldedStep:
    """GELU of the first convolution, as a row-major map. `following` is the tiling of whatever reads it."""

    def __init__(
        self,
        folded: Folded,
        precision: Precision = EXACT,
        skip_precision: Precision = EXACT,
        tiling: Tiling | None = None,
        skip_tiling: Tiling | None = None,
        following: Tiling | None = None,
    ) -> None:
        self._bias, self._dtype, self._following = folded.bias, precision.activations, following
        self._rows = [
            Conv(weight, padding=(1 - odd, odd, 1, 1), precision=precision, tiling=tiling, output_layout="row_major")
            for odd, weight in enumerate(folded.rows)
        ]
        self._skip = folded.skip is not None and Conv(
            folded.skip, padding=(1, 1, 1, 1), precision=skip_precision, tiling=skip_tiling, output_layout="row_major"
        )
        self._kernels: dict[tuple[int, int], InterleaveKernel] = {}

    def __call__(self, x: FeatureMap, skip: FeatureMap | None) -> FeatureMap:
        ops, hw = backend_of(x.tensor), (2 * x.hw[0], 2 * x.hw[1])
        if hw not in self._kernels:
            self._kernels[hw] = InterleaveKernel(self._bias, hw, self._dtype)
        even, odd = (ops.conv2d(x.tensor, conv, 1, x.hw) for conv in self._rows)
        linked = ops.conv2d(skip.tensor, self._skip, 1, hw) if self._skip and skip else None
        place = input_place(self._following, x.tensor, hw, self._bias.shape[-1])
        ops = ops.placed(None, "dram" if place == "dram" else "l1")
        return FeatureMap(ops.fused(self._kernels[hw], even, odd, linked, place=place), hw)
