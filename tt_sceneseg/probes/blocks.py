"""Each block on the reference's input for it, so that an error shows in the block that makes it and in no other."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend, Tensor
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.activations import block_inputs, from_rows, reference_rows, to_rows
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY, Block, size_after
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg

LIMIT = {"cpu": 1e-4, "device": 2e-2}  # the matrix unit cuts float32 operands to 11 bits, layer after layer
REDUCED_FRAME = (64, 128)
REDUCED_DECODER = (2, 4)


def cases(context: Context) -> Iterator[Case]:
    return (
        (FusedBlock if block.name == STEM_KEY or block.kind == "mbconv" else OneBlock)(context, block)
        for block in BLOCKS
    )


class OneBlock(Case):
    """On the first sample. A simulator gets the top left corner of the input, except for the context block."""

    expensive = True

    def __init__(self, context: Context, block: Block) -> None:
        self.context, self.block, self.sample = context, block, context.samples[0]
        self.id, self.smallest = f"{block.name}_{self.sample.name}", block.name == STEM_KEY
        reduced = context.simulated and block.kind != "context"
        self.frame_hw = REDUCED_FRAME if reduced else INPUT_HW
        self.hw = size_after(BLOCKS[: BLOCKS.index(block)], self.frame_hw)
        if reduced and block.kind == "decoder":
            self.hw = REDUCED_DECODER
        self.output_hw = size_after((block,), self.hw)

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        return [self.hw, size_after((self.block,), self.hw)]  # a skip link has the size of the output

    def inputs(self, rng: np.random.Generator) -> list[Input | np.ndarray]:
        sample = self.context.samples[0]
        if self.block.name == STEM_KEY:
            return [Input(row_pages(sample.image.pixels[: self.hw[0], : self.hw[1]]), "uint8", "row_major")]
        maps = block_inputs(self.context, sample, self.block)
        return [to_rows(x[:, :, :height, :width]) for x, (height, width) in zip(maps, self.sizes, strict=False)]

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        if self.block.name == STEM_KEY:
            return reference_rows(self.context, arrays[0], self.context.order, BLOCKS[:1])
        maps: list[torch.Tensor] = list(map(from_rows, arrays, self.sizes))
        return to_rows(SceneSeg(self.context.weights).block(self.block, *maps))

    @variant(max_rel_err=LIMIT)
    def stock(self, backend: Backend) -> Callable:
        return self.model(stem_kernel=False, se_kernel=False)

    def model(self, **knobs: Any) -> Callable[..., Tensor]:
        model = TtSceneSeg(self.context.weights, self.context.order, input_hw=self.frame_hw, **knobs)
        if self.block.name == STEM_KEY:
            return lambda frame: model.stem(frame).tensor
        return lambda *tensors: model.block(self.block, *map(FeatureMap, tensors, self.sizes)).tensor


class FusedBlock(OneBlock):
    @variant(max_rel_err=LIMIT, faster={"sim": True})  # at full size, the saving may be less than the block's noise
    def kernel(self, backend: Backend) -> Callable:
        return self.model()
