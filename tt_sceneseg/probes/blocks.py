"""Each block on the reference's input for it, so that an error shows in the block that makes it and in no other."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.activations import block_inputs, from_rows, reference_rows, to_rows
from tt_sceneseg.probes.emulation import Emulated
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY, Block, blocks_before, size_after
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.tt.layers import FeatureMap, stem_fold
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import PrecisionPlan, input_types, load_plan
from tt_sceneseg.tt.stem.kernel import StemKernel
from tt_sceneseg.tt.stock import plain
from tt_sceneseg.tt.stock.stem import StockStem

LIMIT = {"cpu": 1e-4, "device": 2e-2}  # the matrix unit cuts float32 operands to 11 bits, layer after layer
FAST_LIMIT = 5e-2
REDUCED_FRAME = (64, 128)
REDUCED_DECODER = (2, 4)
FULL_ON_A_SIMULATOR = ("mbconv00", "mbconv01", "mbconv03", "mbconv04")  # the first of each kernel size and stride


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    for block in BLOCKS:
        kind = EncoderBlock if block.kind == "mbconv" else StemBlock if block.name == STEM_KEY else BothPresets
        yield kind(context, block)
    if context.simulated:
        yield from (EncoderBlock(context, block, whole=True) for block in BLOCKS if block.name in FULL_ON_A_SIMULATOR)


class OneBlock(Case):
    """On the first sample. A simulator gets the top left corner of the input, except for the context block."""

    expensive = True
    frame_hw = INPUT_HW

    def __init__(self, context: Context, block: Block, whole: bool = False) -> None:
        self.context, self.block, self.sample = context, block, context.samples[0]
        self.id, self.smallest = f"{'full_' * whole}{block.name}_{self.sample.name}", block.name == STEM_KEY
        reduced = context.simulated and block.kind != "context" and not whole
        self.frame_hw = REDUCED_FRAME if reduced else INPUT_HW
        self.hw = size_after(blocks_before(block), self.frame_hw)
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

    def model(self, preset: str | Path | PrecisionPlan = "accurate", **knobs: Any) -> Callable[..., Tensor]:
        model = TtSceneSeg(self.context.weights, self.context.order, input_hw=self.frame_hw, preset=preset, **knobs)
        if self.block.name == STEM_KEY:
            return lambda frame: model.stem(frame).tensor
        dtypes = input_types(load_plan(preset), self.block)

        def call(*tensors: Tensor) -> Tensor:
            as_planned = map(backend_of(tensors[0]).cast, tensors, dtypes)
            return model.block(self.block, *map(FeatureMap, as_planned, self.sizes)).tensor

        return call


class BothPresets(Emulated, OneBlock):
    times_predicted = 1.5
    shown_as = "block"

    @variant(max_rel_err=FAST_LIMIT)
    def fast(self, backend: Backend) -> Callable:
        return self.model("fast")


class FusedBlock(BothPresets):
    @variant(max_rel_err=LIMIT, faster={"sim": True})  # at full size, the saving may be less than the block's noise
    def kernel(self, backend: Backend) -> Callable:
        return self.model()


class StemBlock(FusedBlock):
    def emulate(self, variant: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Pixels and bf16 terms lose no bits, so in float32 the alignment of their products is all the error."""
        if variant == "fast":
            return super().emulate(variant, arrays)
        w_u8, bias_map = stem_fold(*self.context.weights[STEM_KEY], self.context.order, self.hw)
        if variant == "stock":
            return StockStem(w_u8, bias_map, self.hw).predict(arrays[0])
        return StemKernel(w_u8, self.hw).predict(arrays[0], bias_map)


class EncoderBlock(FusedBlock):
    @variant(max_rel_err=FAST_LIMIT)
    def plain(self, backend: Backend) -> Callable:
        return self.model(plain.PLAN, slots=plain.SLOTS)
