"""The gate, the projection and the residual, on each of SceneSeg's shapes with that layer's weights."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tt_sceneseg.backends.base import EXACT, Backend
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.encoder_shapes import LIMIT, SLOW, STOCK_LIMIT, distinct
from tt_sceneseg.reference.config import ENCODER, Block, size_after
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.projection.kernel import ProjectionKernel
from tt_sceneseg.tt.stock.layers import Pointwise
from tt_sceneseg.tt.stock.plain import PlainProjection


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    """The smallest fills no tile on any side."""
    yield Projection(context, next(block for block in ENCODER if block.name == "mbconv04"), (7, 11), smallest=True)
    for block, hw in distinct(context, lambda each: (each.layers["project"].shape, each.residual)):
        yield Projection(context, block, size_after([block], hw))


class Projection(Case):
    def __init__(self, context: Context, block: Block, hw: tuple[int, int], smallest: bool = False) -> None:
        self.context, self.layer, self.residual = context, block.layers["project"], block.residual
        self.hw, self.output_hw, self.smallest = hw, hw, smallest
        self.id = f"c{self.layer.shape[1]}_o{self.layer.outputs}_{hw[0]}x{hw[1]}"

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        x, residual = (rng.standard_normal((1, 1, math.prod(self.hw), n), np.float32) for n in self.layer.shape[1::-1])
        gate = Input(rng.random((1, 1, 1, self.layer.shape[1])))
        return [Input(x, "bfloat16", memory="l1"), gate, *[Input(residual, "bfloat16", memory="l1")] * self.residual]

    def reference(self, x: np.ndarray, gate: np.ndarray, residual: np.ndarray | float = 0) -> np.ndarray:
        weight, bias = self.context.weights[self.layer.key]
        return x.astype(np.float64) * gate @ weight[..., 0, 0].T + bias + residual

    @variant(max_rel_err=STOCK_LIMIT, expensive=SLOW)
    def stock(self, backend: Backend) -> Callable:
        project = Pointwise(*self.context.weights[self.layer.key], None, EXACT, "dram")

        def call(x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
            y = project(FeatureMap(backend.multiply(backend.cast(x, "float32"), gate), self.hw)).tensor
            return y if residual is None else backend.add(y, backend.cast(residual, "float32"))

        return call

    @variant(max_rel_err=LIMIT, expensive=SLOW)
    def plain(self, backend: Backend) -> Callable:
        return PlainProjection(*self.context.weights[self.layer.key])

    @variant(max_rel_err=LIMIT, programs=1, faster=True)
    def kernel(self, backend: Backend) -> Callable:
        return ProjectionKernel(*self.context.weights[self.layer.key], FAST[self.layer.key])
