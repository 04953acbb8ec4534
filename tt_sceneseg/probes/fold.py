"""Checks each decoder block up to its first GELU: its upsampling, skip link and convolution apart, and folded."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.activations import DECODER_REFERENCE, folded_part
from tt_sceneseg.probes.blocks import OneBlock
from tt_sceneseg.reference.config import BLOCKS, Block, size_after

LIMIT = {"cpu": 1e-5, "device": 1e-2}  # of the output's range
PARTS = {block.name: folded_part(block) for block in BLOCKS if block.kind == "decoder"}


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield Borders(context, PARTS["decoder4"], (1, 1))
    yield Borders(context, PARTS["decoder3"], (3, 5))
    for block in PARTS.values():
        yield Fold(context, block)


class Fold(OneBlock):
    """The first part of a decoder block, on the reference's input for it. `kernel` is the folded form."""

    def float64_output(self, maps: Sequence[torch.Tensor]) -> torch.Tensor:
        return DECODER_REFERENCE.first_part(self.context, self.block, maps)

    @variant(max_rel_err=LIMIT, expensive={"sim": True})
    def stock(self, backend: Backend) -> Callable:
        return self.model()

    # The fold saves arithmetic, which a simulator's clock does not see.
    @variant(max_rel_err=LIMIT, faster={"card": True})
    def kernel(self, backend: Backend) -> Callable:
        return self.model(fold=True)


class Borders(Fold):
    """The same on random maps that are all or mostly border. These are small enough for every check."""

    expensive = False
    smallest = True

    def __init__(self, context: Context, block: Block, hw: tuple[int, int]) -> None:
        self.context = context
        self.block = block
        self.hw = hw
        self.output_hw = size_after([block], hw)
        self.id = f"{block.name}_{hw[0]}x{hw[1]}"

    def inputs(self, rng: np.random.Generator) -> list[Input | np.ndarray]:
        layers = self.block.layers
        readers = [layers[role] for role in ("upsample", "skip") if role in layers]
        return [
            rng.standard_normal((1, 1, height * width, layer.shape[1]))
            for layer, (height, width) in zip(readers, self.input_sizes, strict=True)
        ]

    @variant(max_rel_err=LIMIT)  # so small a map promises no speed
    def kernel(self, backend: Backend) -> Callable:
        return super().kernel(backend)
