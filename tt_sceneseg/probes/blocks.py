"""Checks each block on the reference's input for it, so that an error shows only in the block that makes it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.activations import DECODER_REFERENCE, block_inputs, from_rows, reference_rows, to_rows
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE, Emulated
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY, Block, blocks_before, size_after
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.tt.layers import FeatureMap, stem_fold
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import PrecisionPlan, input_types, load_plan
from tt_sceneseg.tt.stem.kernel import StemKernel
from tt_sceneseg.tt.stock import plain
from tt_sceneseg.tt.stock.stem import StockStem

# Limits of the error, as fractions of the output's range.
LIMIT = {"cpu": 1e-4, "device": 2e-2}  # the matrix unit cuts float32 operands to 11 bits, layer after layer
FAST_LIMIT = 5e-2

# A simulator is too slow for the full sizes.
REDUCED_FRAME = (64, 128)
REDUCED_DECODER = (2, 4)  # the input of a decoder block
FULL_ON_A_SIMULATOR = ("mbconv00", "mbconv01", "mbconv03", "mbconv04")  # the first of each kernel size and stride


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    for block in BLOCKS:
        if block.name == STEM_KEY:
            yield StemBlock(context, block)
        elif block.kind == "mbconv":
            yield EncoderBlock(context, block)
        else:
            yield BothPresets(context, block)
    if context.simulated:
        for block in BLOCKS:
            if block.name in FULL_ON_A_SIMULATOR:
                yield EncoderBlock(context, block, whole=True)


class OneBlock(Case):
    """One block of the model, on the first sample.

    A simulator gets only the top left corner of the input, unless `whole` is set. The context block takes one size
    only, and so always gets its whole input.
    """

    expensive = True
    frame_hw = INPUT_HW

    def __init__(self, context: Context, block: Block, whole: bool = False) -> None:
        self.context = context
        self.block = block
        self.sample = context.samples[0]
        prefix = "full_" if whole else ""
        self.id = f"{prefix}{block.name}_{self.sample.name}"
        self.smallest = block.name == STEM_KEY

        reduced = context.simulated and block.kind != "context" and not whole
        self.frame_hw = REDUCED_FRAME if reduced else INPUT_HW
        if reduced and block.kind == "decoder":
            self.hw = REDUCED_DECODER
        else:
            self.hw = size_after(blocks_before(block), self.frame_hw)
        self.output_hw = size_after([block], self.hw)

    @property
    def input_sizes(self) -> list[tuple[int, int]]:
        """The height and width of each map that the block reads. A skip link has the size of the output."""
        if self.block.skip:
            return [self.hw, size_after([self.block], self.hw)]
        return [self.hw]

    def inputs(self, rng: np.random.Generator) -> list[Input | np.ndarray]:
        sample = self.context.samples[0]
        if self.block.name == STEM_KEY:
            height, width = self.hw
            return [Input(row_pages(sample.image.pixels[:height, :width]), "uint8", "row_major")]
        maps = block_inputs(self.context, sample, self.block)
        return [to_rows(x[:, :, :height, :width]) for x, (height, width) in zip(maps, self.input_sizes, strict=True)]

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        if self.block.name == STEM_KEY:
            return reference_rows(self.context, arrays[0], self.context.order, [self.block])
        maps = [from_rows(rows, hw) for rows, hw in zip(arrays, self.input_sizes, strict=True)]
        return to_rows(self.float64_output(maps))

    def float64_output(self, maps: Sequence[torch.Tensor]) -> torch.Tensor:
        """Run the reference's block on float64 maps in torch's layout."""
        if self.block.kind == "decoder":
            return DECODER_REFERENCE.whole(self.context, self.block, maps)
        return SceneSeg(self.context.weights).block(self.block, *maps)

    @variant(max_rel_err=LIMIT)
    def stock(self, backend: Backend) -> Callable:
        return self.model(stem_kernel=False, se_kernel=False)

    def model(self, preset: str | Path | PrecisionPlan = "accurate", **knobs: Any) -> Callable[..., Tensor]:
        """Build the model with these arguments, and give a function that runs only this block of it."""
        model = TtSceneSeg(self.context.weights, self.context.order, input_hw=self.frame_hw, preset=preset, **knobs)
        if self.block.name == STEM_KEY:
            return lambda frame: model.stem(frame).tensor
        planned_types = input_types(load_plan(preset), self.block)

        def run_block(*tensors: Tensor) -> Tensor:
            ops = backend_of(tensors[0])
            maps = [
                FeatureMap(ops.cast(tensor, dtype), hw)
                for tensor, dtype, hw in zip(tensors, planned_types, self.input_sizes, strict=True)
            ]
            return model.block(self.block, *maps).tensor

        return run_block


class BothPresets(Emulated, OneBlock):
    """A block as `accurate` on stock ops, and as `fast`.

    Nothing is timed on `cpu`. The other forms only emulate a device there, so `stock` would stand beside nothing.
    """

    shown_as = "block"
    timed = ONLY_ON_A_DEVICE
    times_predicted = 1.5

    @variant(max_rel_err=FAST_LIMIT)
    def fast(self, backend: Backend) -> Callable:
        return self.model("fast")


class FusedBlock(BothPresets):
    """A block in which `accurate` has a kernel of ours."""

    # At full size on a card, the kernel's saving may be less than the noise in the block's time.
    @variant(max_rel_err=LIMIT, faster={"sim": True})
    def kernel(self, backend: Backend) -> Callable:
        return self.model()


class StemBlock(FusedBlock):
    """The stem, whose error in float32 the emulation cannot predict."""

    def emulate(self, variant: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Predict the float32 variants with the exact model of the matrix unit.

        Pixels and bf16 terms lose no bits, so the alignment of their products is all of the error. The emulation
        leaves that out.
        """
        if variant == "fast":
            return super().emulate(variant, arrays)
        (frame,) = arrays
        weight, bias_map = stem_fold(*self.context.weights[STEM_KEY], self.context.order, self.hw)
        if variant == "stock":
            return StockStem(weight, bias_map, self.hw).predict(frame)
        return StemKernel(weight, self.hw).predict(frame, bias_map)


class EncoderBlock(FusedBlock):
    """One of the encoder's 16 blocks. Its fused form, `fast`, must also beat `plain`, which is bf16 on stock ops."""

    @variant(max_rel_err=FAST_LIMIT, faster=("stock", "plain"))
    def fast(self, backend: Backend) -> Callable:
        return self.model("fast")

    @variant(max_rel_err=FAST_LIMIT)
    def plain(self, backend: Backend) -> Callable:
        return self.model(plain.PLAN, slots=plain.SLOTS)
