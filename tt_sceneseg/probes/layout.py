"""Checks the rewrite that moves conversions through elementwise ops and concat, and cancels inverse pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import fx

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.graph.layout import layout as move_conversions
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase

LIMIT = 2**-7  # of the output's range; the sums are in bf16
TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)
CONVERSIONS = ("permute", "relayout")

# Each pattern converts two inputs, a and b, and then combines them. Its number is how many conversions must be left.
CONVERSIONS_LEFT = {
    "add": 1,  # a + b
    "inverse": 0,  # a + b, converted back
    "shared": 2,  # a + b + a, which needs the converted a twice
    "concat0": 1,  # a and b, joined along this axis
    "concat1": 1,
    "concat2": 1,
    "concat3": 1,
}


def cases(context: Context) -> Iterator[Case]:
    for conversion in CONVERSIONS:
        for pattern in CONVERSIONS_LEFT:
            yield Layout(context, conversion, pattern)


@dataclass
class Layout(RewriteCase):
    """One pattern of ops around one kind of conversion."""

    context: Context
    conversion: str
    pattern: str
    shape: tuple[int, ...] = (2, 12, 10, 20)

    layout = "row_major"
    same_bits = True
    stock = variant(max_rel_err=LIMIT)(RewriteCase.original)
    kernel = variant(max_rel_err=LIMIT, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __post_init__(self) -> None:
        self.id = f"{self.conversion}_{self.pattern}"
        self.shapes = [self.shape, self.shape]
        self.counts = {self.conversion: CONVERSIONS_LEFT[self.pattern]}
        self.expensive = self.context.simulated

    @property
    def concat_axis(self) -> int | None:
        if self.pattern.startswith("concat"):
            return int(self.pattern.removeprefix("concat"))
        return None

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        """Give bf16 inputs. ttnn's permute cuts float32 to TF32, so moving it would change the output's bits."""
        return [replace(drawn, dtype="bfloat16") for drawn in super().inputs(rng)]

    def forward(self, ops: Backend, a: Tensor, b: Tensor) -> Tensor:
        a = self._convert(ops, a)
        b = self._convert(ops, b)
        if self.concat_axis is not None:
            return ops.concat([a, b], self.concat_axis)
        total = ops.add(a, b)
        if self.pattern == "inverse":
            return self._convert_back(ops, total)
        if self.pattern == "shared":
            return ops.add(total, a)
        return total

    def _convert(self, ops: Backend, x: Tensor) -> Tensor:
        return ops.permute(x, TO_NHWC) if self.conversion == "permute" else ops.relayout(x, "tile")

    def _convert_back(self, ops: Backend, x: Tensor) -> Tensor:
        return ops.permute(x, TO_NCHW) if self.conversion == "permute" else ops.relayout(x, "row_major")

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        return move_conversions(original)

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a = a.astype(np.float64)
        b = b.astype(np.float64)
        if self.conversion == "permute" and self.pattern != "inverse":
            a = a.transpose(TO_NHWC)
            b = b.transpose(TO_NHWC)
        if self.concat_axis is not None:
            return np.concatenate([a, b], self.concat_axis)
        if self.pattern == "shared":
            return a + b + a
        return a + b
