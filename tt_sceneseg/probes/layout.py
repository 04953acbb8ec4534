"""Conversions move through elementwise ops and concat, and inverse pairs cancel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.graph.layout import layout as move_conversions
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase

NHWC, NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
LEFT = {"add": 1, "inverse": 0, "shared": 2, **{f"concat{axis}": 1 for axis in range(4)}}  # conversions, afterwards


def cases(context: Context) -> Iterator[Case]:
    return (Layout(context, conversion, pattern) for conversion in ("permute", "relayout") for pattern in LEFT)


@dataclass
class Layout(RewriteCase):
    context: Context
    conversion: str
    pattern: str
    shape: tuple[int, ...] = (2, 12, 10, 20)
    same_bits = True
    rewrite = staticmethod(move_conversions)  # type: ignore[assignment]
    layout = "row_major"
    stock = variant(max_rel_err=2**-7)(RewriteCase.original)
    kernel = variant(max_rel_err=2**-7, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __post_init__(self) -> None:
        self.id, self.shapes = f"{self.conversion}_{self.pattern}", [self.shape] * 2
        self.counts = {self.conversion: LEFT[self.pattern]}
        self.expensive = self.context.simulated

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        """In bf16, because ttnn's permute cuts float32 to TF32: moving one would change the bits."""
        return [replace(each, dtype="bfloat16") for each in super().inputs(rng)]

    def forward(self, ops: Backend, *tensors: Tensor) -> Tensor:
        there, back = (NHWC, NCHW) if self.conversion == "permute" else ("tile", "row_major")
        convert: Any = getattr(ops, self.conversion)
        a, b = (convert(x, there) for x in tensors)
        if self.pattern.startswith("concat"):
            return ops.concat([a, b], int(self.pattern[-1]))
        total = ops.add(a, b)
        return (
            convert(total, back)
            if self.pattern == "inverse"
            else ops.add(total, a)
            if self.pattern == "shared"
            else total
        )

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        turned = self.conversion == "permute" and self.pattern != "inverse"
        a, b = (x.astype(np.float64).transpose(NHWC if turned else range(4)) for x in arrays)
        if self.pattern.startswith("concat"):
            return np.concatenate([a, b], int(self.pattern[-1]))
        return a + b + a if self.pattern == "shared" else a + b
