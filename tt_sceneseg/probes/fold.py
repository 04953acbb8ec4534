"""Checks each decoder block up to its first GELU: its upsampling, skip link and convolution apart, and folded."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from scipy.special import ndtr

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.probes import Case, Context, Input, Size, variant
from tt_sceneseg.probes.activations import DECODER_REFERENCE, folded_part
from tt_sceneseg.probes.blocks import OneBlock
from tt_sceneseg.reference.config import BLOCKS, Block, size_after
from tt_sceneseg.tt.interleave.kernel import InterleaveKernel

LIMIT = {"cpu": 1e-5, "device": 1e-2}  # of the output's range
PARTS = {block.name: folded_part(block) for block in BLOCKS if block.kind == "decoder"}

BF16_LIMIT = 2**-7  # one unit in the last place
MOST_DRAWN_PIXELS = 2400  # of up to 128 channels, so that a simulator is done with them in seconds


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield Borders(context, PARTS["decoder4"], (1, 1))
    yield Borders(context, PARTS["decoder3"], (3, 5))
    for block in PARTS.values():
        yield Fold(context, block)


def scan(context: Context, size: Size) -> Case:
    """Draw a map for the interleave kernel, which is the only part of the fold that is not a stock op."""
    channels = size("channels", TILE, 16 * TILE, multiple=TILE)
    most_pixels = MOST_DRAWN_PIXELS // math.ceil(channels / 128)
    height = size("height", 2, 140, multiple=2)
    width = size("width", 2, min(140, most_pixels // height), multiple=2)
    return Interleave(context, (height, width), channels, has_skip=bool(size("skip", 0, 1)))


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


class Interleave(Case):
    """The interleave kernel alone, on random bf16 maps. `hw` is the output's size."""

    def __init__(self, context: Context, hw: tuple[int, int], channels: int, has_skip: bool) -> None:
        self.id = f"interleave_{hw[0]}x{hw[1]}x{channels}"
        self.output_hw = hw
        self.hw = hw
        self.channels = channels
        self.has_skip = has_skip
        # The bias differs for a first, an inner and a last row and column.
        self.bias = context.rng(self.id, "bias").standard_normal((3, 3, channels), np.float32)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        height, width = self.hw
        rows_of_one_parity = (1, 1, height // 2 * (width // 2 + 1), 2 * self.channels)
        shapes = [rows_of_one_parity, rows_of_one_parity]
        if self.has_skip:
            shapes.append((1, 1, height * width, self.channels))
        return [Input(rng.standard_normal(shape), "bfloat16", "row_major") for shape in shapes]

    def reference(self, even_rows: np.ndarray, odd_rows: np.ndarray, skip: np.ndarray | None = None) -> np.ndarray:
        height, width = self.hw
        kind_of_row = [0, *[1] * (height - 2), 2]
        kind_of_column = [0, *[1] * (width - 2), 2]
        sums = self.bias[kind_of_row][:, kind_of_column].astype(np.float64)
        # Each row comes with a spare pixel at both ends.
        sums[0::2] += even_rows.reshape(height // 2, width + 2, -1)[:, 1:-1]
        sums[1::2] += odd_rows.reshape(height // 2, width + 2, -1)[:, 1:-1]
        if skip is not None:
            sums += skip.reshape(sums.shape)
        return (sums * ndtr(sums)).reshape(1, 1, height * width, -1)  # GELU

    @variant(max_rel_err=BF16_LIMIT, programs=1)
    def kernel(self, backend: Backend) -> Callable:
        fused = partial(backend.fused, InterleaveKernel(self.bias, self.hw, "bfloat16"))
        return lambda even_rows, odd_rows, skip=None: fused(even_rows, odd_rows, skip)
