"""An encoder block at its fastest on stock ops: bf16, in L1, and with the depthwise convolution sharded."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend, Conv, Precision, Tiling
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.precision_plan import ACCURATE
from tt_sceneseg.tt.slots import Fill, Site
from tt_sceneseg.tt.stock.layers import Pointwise

PRECISION = Precision("bfloat16", "bfloat16", "HiFi4")
PLAN = dict.fromkeys(ACCURATE, PRECISION)
Split = tuple[int, Literal["height", "width", "block"]]  # the parts of the channels, and how each is sharded
# By channels, kernel size and stride: the best that benchmarks/plain_splits.py finds at full size.
SPLITS: dict[tuple[int, int, int], Split] = {
    (32, 3, 1): (1, "height"),
    (96, 3, 2): (1, "height"),
    (144, 3, 1): (1, "height"),
    (144, 5, 2): (1, "height"),
    (240, 5, 1): (3, "height"),
    (240, 3, 2): (1, "block"),
    (480, 3, 1): (2, "block"),
    (480, 5, 1): (2, "block"),
    (672, 5, 1): (2, "block"),
    (672, 5, 2): (2, "block"),
    (1152, 5, 1): (3, "block"),
    (1152, 3, 1): (3, "block"),
}


class PlainDepthwise:
    """ttnn runs a depthwise convolution as a dense one, so a wide one is quicker in several parts."""

    def __init__(
        self,
        weight: np.ndarray,
        bias: np.ndarray,
        hw: tuple[int, int],
        stride: int,
        precision: Precision = PRECISION,
        split: Split | None = None,
    ) -> None:
        channels, size, pad = len(weight), weight.shape[-1], weight.shape[-1] // 2
        parts, by = split or SPLITS[channels, size, stride]
        edges = [min(channels, TILE * (math.ceil(channels / TILE) * part // parts)) for part in range(parts + 1)]
        conv = partial(Conv, stride=(stride, stride), padding=(pad, pad, pad, pad), activation="silu")
        self._hw = hw
        self._convs = {
            (a, b): conv(weight[a:b], bias[a:b], groups=b - a, precision=precision, tiling=Tiling(by))
            for a, b in pairwise(edges)
        }

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        ops, parts = backend_of(x).placed(None, "l1"), []
        for (first, end), conv in self._convs.items():
            part = x if len(self._convs) == 1 else ops.slice(x, (0, 0, 0, first), (1, 1, x.shape[2], end), (1, 1, 1, 1))
            parts.append(ops.move(ops.conv2d(part, conv, 1, self._hw), "l1"))
        y = ops.concat(parts, 3) if len(parts) > 1 else parts[0]
        return y, ops.mean_of_rows(y)


class PlainProjection:
    def __init__(self, weight: np.ndarray, bias: np.ndarray, precision: Precision = PRECISION) -> None:
        self._project = Pointwise(weight, bias, None, precision, "l1")

    def __call__(self, x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
        ops = backend_of(x).placed(None, "l1")
        y = self._project(FeatureMap(ops.multiply(x, ops.cast(gate, "bfloat16")), (1, 1))).tensor
        return y if residual is None else ops.add(y, residual)


def _gate(backend: Backend, site: Site) -> Callable[..., Tensor]:
    """With whole tiles of hidden units, ttnn need not clear the hidden row's padding on every call."""
    (w1, b1), (w2, b2) = site.weights["fc1"], site.weights["fc2"]
    spare = (0, -len(b1) % TILE)
    fc1 = Pointwise(np.pad(w1[..., 0, 0], (spare, (0, 0))), np.pad(b1, spare), "silu", PRECISION, "l1")
    fc2 = Pointwise(np.pad(w2[..., 0, 0], ((0, 0), spare)), b2, "sigmoid", PRECISION, "l1")
    return lambda mean: fc2(fc1(FeatureMap(mean, (1, 1)))).tensor


SLOTS: dict[str, Fill] = {
    "depthwise_squeeze": lambda _, site: PlainDepthwise(
        *site.weights["depthwise"], site.hw, site.stride, site.precision
    ),
    "gate": _gate,
    "scale_project": lambda _, site: PlainProjection(*site.weights["project"], site.precision),
}
