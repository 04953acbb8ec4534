"""An encoder block at its fastest on stock ops: bf16, in L1, and with the depthwise convolution sharded.

`TtSceneSeg(weights, preset=PLAN, slots=SLOTS)` is the model that has these blocks.
"""

import math
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend, Conv, Precision, Tiling
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.precision_plan import PLANNED
from tt_sceneseg.tt.slots import Fill, Operation, Site
from tt_sceneseg.tt.stock.layers import Pointwise

PRECISION = Precision("bfloat16", "bfloat16", "HiFi4")
PLAN = dict.fromkeys(PLANNED, PRECISION)
ANY_HW = (1, 1)  # a pointwise layer does not look at its map's height and width


class Split(NamedTuple):
    """Says into how many parts a depthwise convolution's channels are cut, and how each part is sharded."""

    parts: int
    by: Literal["height", "width", "block"]


# By channels, kernel size and stride: the best that benchmarks/plain_splits.py finds at full size.
SPLITS: dict[tuple[int, int, int], Split] = {
    (32, 3, 1): Split(1, "height"),
    (96, 3, 2): Split(1, "height"),
    (144, 3, 1): Split(1, "height"),
    (144, 5, 2): Split(1, "height"),
    (240, 5, 1): Split(3, "height"),
    (240, 3, 2): Split(1, "block"),
    (480, 3, 1): Split(2, "block"),
    (480, 5, 1): Split(2, "block"),
    (672, 5, 1): Split(2, "block"),
    (672, 5, 2): Split(2, "block"),
    (1152, 5, 1): Split(3, "block"),
    (1152, 3, 1): Split(3, "block"),
}


class PlainDepthwise:
    """Runs a depthwise convolution with its SiLU, and returns the output and the mean of its pixels.

    ttnn runs a depthwise convolution as a dense one, so a wide one is quicker in several parts.
    """

    def __init__(
        self,
        weight: np.ndarray,
        bias: np.ndarray,
        hw: tuple[int, int],
        stride: int,
        precision: Precision = PRECISION,
        split: Split | None = None,
    ) -> None:
        channels = len(weight)
        size = weight.shape[-1]
        pad = size // 2
        parts, by = split or SPLITS[channels, size, stride]
        self._hw = hw
        self._convs: dict[tuple[int, int], Conv] = {}  # by the part's first channel and its end
        for first, end in pairwise(_part_edges(channels, parts)):
            self._convs[first, end] = Conv(
                weight[first:end],
                bias[first:end],
                stride=(stride, stride),
                padding=(pad, pad, pad, pad),
                groups=end - first,
                activation="silu",
                precision=precision,
                tiling=Tiling(by),
            )

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        ops = backend_of(x).placed(None, "l1")
        is_whole = len(self._convs) == 1
        pixels = x.shape[2]
        outputs = []
        for (first, end), conv in self._convs.items():
            part = x if is_whole else ops.slice(x, (0, 0, 0, first), (1, 1, pixels, end), (1, 1, 1, 1))
            outputs.append(ops.move(ops.conv2d(part, conv, 1, self._hw), "l1"))
        y = outputs[0] if is_whole else ops.concat(outputs, 3)
        return y, ops.mean_of_rows(y)


def _part_edges(channels: int, parts: int) -> list[int]:
    """Return the first channel of each part, and the end of the last. Each part starts at a whole tile."""
    tiles = math.ceil(channels / TILE)
    return [min(channels, TILE * (tiles * part // parts)) for part in range(parts + 1)]


class PlainProjection:
    """Scales a map by its gate, projects it, and adds the residual if there is one."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, precision: Precision = PRECISION) -> None:
        self._project = Pointwise(weight, bias, None, precision, "l1")

    def __call__(self, x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
        ops = backend_of(x).placed(None, "l1")
        y = ops.multiply(x, ops.cast(gate, "bfloat16"))
        y = self._project(FeatureMap(y, ANY_HW)).tensor
        return y if residual is None else ops.add(y, residual)


def _depthwise_squeeze(backend: Backend, site: Site) -> Operation:
    return PlainDepthwise(*site.weights["depthwise"], site.hw, site.stride, site.precision)


def _gate(backend: Backend, site: Site) -> Operation:
    """Make the squeeze-and-excitation MLP of two pointwise layers.

    With whole tiles of hidden units, ttnn need not clear the hidden row's padding on every call.
    """
    w1, b1 = site.weights["fc1"]
    w2, b2 = site.weights["fc2"]
    spare_units = (0, -len(b1) % TILE)
    unpadded = (0, 0)
    fc1 = Pointwise(np.pad(w1[..., 0, 0], (spare_units, unpadded)), np.pad(b1, spare_units), "silu", PRECISION, "l1")
    fc2 = Pointwise(np.pad(w2[..., 0, 0], (unpadded, spare_units)), b2, "sigmoid", PRECISION, "l1")
    return lambda mean: fc2(fc1(FeatureMap(mean, ANY_HW))).tensor


def _scale_project(backend: Backend, site: Site) -> Operation:
    return PlainProjection(*site.weights["project"], site.precision)


SLOTS: dict[str, Fill] = {"depthwise_squeeze": _depthwise_squeeze, "gate": _gate, "scale_project": _scale_project}
