"""Each decoder step up to its first GELU: upsampling, skip link and convolution as they stand, and folded."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.blocks import OneBlock
from tt_sceneseg.reference.config import BLOCKS, Block, size_after

LIMIT = {"cpu": 1e-5, "device": 1e-2}
STEPS = {
    block.name: replace(block, layers={role: each for role, each in block.layers.items() if role[-1] not in "12"})
    for block in BLOCKS
    if block.kind == "decoder"
}


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield Borders(context, STEPS["decoder4"], (1, 1))
    yield Borders(context, STEPS["decoder3"], (3, 5))
    yield from (Step(context, block) for block in STEPS.values())


class Step(OneBlock):
    @variant(max_rel_err=LIMIT, expensive={"sim": True})
    def stock(self, backend: Backend) -> Callable:
        return self.model()

    @variant(max_rel_err=LIMIT, faster={"card": True})  # a simulator's clock does not see the arithmetic
    def kernel(self, backend: Backend) -> Callable:
        return self.model(fold=True)


class Borders(Step):
    """Random maps that are all or mostly border, with every check."""

    expensive = False

    def __init__(self, context: Context, block: Block, hw: tuple[int, int]) -> None:
        self.context, self.block, self.hw, self.output_hw = context, block, hw, size_after([block], hw)
        self.id, self.smallest = f"{block.name}_{hw[0]}x{hw[1]}", True

    def inputs(self, rng: np.random.Generator) -> list[Input | np.ndarray]:
        layers = self.block.layers
        channels = [layers[role].shape[1] for role in ("upsample", "skip") if role in layers]
        return [rng.standard_normal((1, 1, h * w, count)) for (h, w), count in zip(self.sizes, channels, strict=False)]

    kernel = variant(max_rel_err=LIMIT)(Step.kernel)
