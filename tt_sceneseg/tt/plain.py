"""An encoder block at its fastest on stock ops: bf16, in L1, and with the depthwise convolution sharded."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import TILE, Backend, Conv, Precision, Tensor, Tiling
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.precision_plan import ACCURATE
from tt_sceneseg.tt.slots import Fill, Site
from tt_sceneseg.tt.steps import Pointwise

PRECISION = Precision("bfloat16", "bfloat16", "HiFi4")
PLAN = dict.fromkeys(ACCURATE, PRECISION)


def best_split(channels: int, size: int, hw: tuple[int, int]) -> tuple[int, Tiling]:
    return 1, Tiling("height")


class PlainDepthwise:
    """ttnn runs a depthwise convolution as a dense one, so a wide one is quicker in several parts."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, hw: tuple[int, int], stride: int) -> None:
        (parts, tiling), pad = best_split(len(weight), weight.shape[-1], hw), weight.shape[-1] // 2
        edges = [min(len(weight), TILE * (math.ceil(len(weight) / TILE) * part // parts)) for part in range(parts + 1)]
        settings = {"activation": "silu", "precision": PRECISION, "tiling": tiling}
        self._hw = hw
        self._convs = {
            (a, b): Conv(weight[a:b], bias[a:b], (stride, stride), (pad, pad, pad, pad), groups=b - a, **settings)  # type: ignore[arg-type]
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
    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        self._project = Pointwise(weight, bias, None, PRECISION, "l1")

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
    "depthwise_squeeze": lambda _, site: PlainDepthwise(*site.weights["depthwise"], site.hw, site.stride),
    "gate": _gate,
    "scale_project": lambda _, site: PlainProjection(*site.weights["project"]),
}
