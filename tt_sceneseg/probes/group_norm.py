"""GroupNorm as a row norm and an affine step."""

from collections.abc import Iterator, Sequence

import numpy as np

from tt_sceneseg.backends.base import Backend, Constant
from tt_sceneseg.graph.group_norm import group_norm
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Edge, Input, variant
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase

EPS = 1e-5


def cases(context: Context) -> Iterator[Case]:
    return (GroupNorm(context, shape, 32) for shape in [(2, 64, 16), (2, 64, 4, 4)])


class GroupNorm(RewriteCase):
    rewrite = staticmethod(group_norm)  # type: ignore[assignment]
    stock = variant(max_abs_err={"cpu": 1e-4, "device": 0.3})(RewriteCase.original)  # ttnn's op only comes in bf16
    kernel = variant(max_abs_err={"cpu": 1e-4, "device": 0.05}, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context, shape: tuple[int, ...], groups: int) -> None:
        self.context, self.shapes, self.groups, self.id = context, [shape], groups, "x".join(map(str, shape))
        self.counts = {"row_norm": 1, "group_norm": 0}
        self.scale, self.shift = context.rng(self.id).standard_normal((2, 1, 1, 1, shape[1]), np.float32)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        (shape,) = self.shapes
        x = rng.standard_normal(shape).reshape(shape[0], self.groups, -1) + rng.uniform(
            -4, 4, (shape[0], self.groups, 1)
        )
        return [Input(x.reshape(shape))]

    def edges(self, arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
        """A white group has no variance, so the rounding of its mean is multiplied by 1 / sqrt(EPS)."""
        edges = super().edges(arrays)
        return edges | {
            "white": edges["white"]._replace(gain=EPS**-0.5),
            "saturating": edges["saturating"]._replace(gain=1),
        }

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        return ops.group_norm(x, self.shapes[0], self.groups, Constant(self.scale), Constant(self.shift), EPS)

    def reference(self, x: np.ndarray) -> np.ndarray:
        groups = x.astype(np.float64).reshape(len(x), self.groups, -1)
        normal = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + EPS)
        return (normal.reshape(*x.shape[:2], -1) * self.scale.reshape(-1, 1) + self.shift.reshape(-1, 1)).reshape(
            x.shape
        )
