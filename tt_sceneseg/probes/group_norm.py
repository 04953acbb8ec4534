"""Checks the rewrite that turns GroupNorm into a norm of rows, then a scale and a shift."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import fx

from tt_sceneseg.backends.base import Backend, Constant
from tt_sceneseg.graph.group_norm import group_norm
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Edge, Input, variant
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase

# Limits of the absolute error.
STOCK_LIMIT = {"cpu": 1e-4, "device": 0.3}  # ttnn's op comes only in bf16
LIMIT = {"cpu": 1e-4, "device": 0.05}

EPS = 1e-5
LARGEST_MEAN = 4  # each group of the input gets a mean of its own, up to this size


def cases(context: Context) -> Iterator[Case]:
    for shape in [(2, 64, 16), (2, 64, 4, 4)]:
        yield GroupNorm(context, shape, groups=32)


class GroupNorm(RewriteCase):
    """GroupNorm of a tensor of shape (batch, channels, ...), with a random scale and shift for each channel."""

    stock = variant(max_abs_err=STOCK_LIMIT)(RewriteCase.original)
    kernel = variant(max_abs_err=LIMIT, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context, shape: tuple[int, ...], groups: int) -> None:
        self.context = context
        self.shapes = [shape]
        self.batch = shape[0]
        self.channels = shape[1]
        self.groups = groups
        self.id = "x".join(map(str, shape))
        self.counts = {"row_norm": 1, "group_norm": 0}
        rng = context.rng(self.id)
        self.scale = rng.standard_normal((1, 1, 1, self.channels), np.float32)
        self.shift = rng.standard_normal((1, 1, 1, self.channels), np.float32)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        (shape,) = self.shapes
        by_group = rng.standard_normal(shape).reshape(self.batch, self.groups, -1)
        means = rng.uniform(-LARGEST_MEAN, LARGEST_MEAN, (self.batch, self.groups, 1))
        return [Input((by_group + means).reshape(shape))]

    def edges(self, arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
        """Give two of the edge inputs the gains that a norm has on them."""
        edges = super().edges(arrays)
        # A white group has no variance, so the rounding of its mean is multiplied by 1 / sqrt(EPS).
        edges["white"] = edges["white"]._replace(gain=EPS**-0.5)
        # A norm's output does not grow with its input.
        edges["saturating"] = edges["saturating"]._replace(gain=1)
        return edges

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        return ops.group_norm(x, self.shapes[0], self.groups, Constant(self.scale), Constant(self.shift), EPS)

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        return group_norm(original)

    def reference(self, x: np.ndarray) -> np.ndarray:
        by_group = x.astype(np.float64).reshape(self.batch, self.groups, -1)
        mean = by_group.mean(-1, keepdims=True)
        variance = by_group.var(-1, keepdims=True)
        normalised = (by_group - mean) / np.sqrt(variance + EPS)
        by_channel = normalised.reshape(self.batch, self.channels, -1)
        y = by_channel * self.scale.reshape(-1, 1) + self.shift.reshape(-1, 1)
        return y.reshape(x.shape)
