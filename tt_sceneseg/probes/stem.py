"""Checks the stem: on 32x64 random pixels in both channel orders, and on each sample at full size."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.host.samples import Sample
from tt_sceneseg.probes import Case, Context, Input, Size, variant
from tt_sceneseg.probes.activations import from_rows, reference_rows, to_rows
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY
from tt_sceneseg.tt.canvas.kernel import CanvasRows
from tt_sceneseg.tt.layers import bf16_terms, stem_fold
from tt_sceneseg.tt.stem.kernel import StemKernel
from tt_sceneseg.tt.stock.stem import PlainStem, StockStem

# Limits of the error, as fractions of the output's range, by how many bf16 terms carry each weight.
TWO_TERMS = {"cpu": 3e-5, "device": 1e-3}
STOCK_LIMIT = TWO_TERMS | {"device": 3e-3}  # ttnn's conv2d reads its partial sums back as TF32
ONE_TERM = {"cpu": 0.02, "device": 0.1}
EXACT_LIMIT = 2e-6

SMALLEST_HW = (32, 64)
FLOAT32_BYTES = 4
TILE_PIXELS = 64  # of an image row, under one tile of the output
MOST_DRAWN_TILES = 280  # so that some cores have three


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    for order in ("bgr", "rgb"):
        yield Stem(context, SMALLEST_HW, order)
    for sample in context.samples:
        yield Stem(context, INPUT_HW, context.order, sample)


def scan(context: Context, size: Size) -> Case:
    """Draw an image of any even height. The check `pixel_sticks` also runs the canvas's kernel on it."""
    width = size("width", TILE_PIXELS, 14 * TILE_PIXELS, multiple=TILE_PIXELS)
    most_output_rows = MOST_DRAWN_TILES // (width // TILE_PIXELS)
    height = size("height", 2, 2 * most_output_rows, multiple=2)
    return DrawnStem(context, (height, width), "bgr")


class Stem(Case):
    """The network's first layer on uint8 pixels: those of a sample, or else random ones."""

    timed = ONLY_ON_A_DEVICE

    def __init__(self, context: Context, hw: tuple[int, int], order: str, sample: Sample | None = None) -> None:
        self.context = context
        self.hw = hw
        self.order = order
        self.sample = sample
        self.id = f"{hw[0]}x{hw[1]}_{sample.name if sample else order}"
        self.output_hw = (hw[0] // 2, hw[1] // 2)
        self.smallest = sample is None
        self.expensive = context.simulated and not self.smallest  # a call takes many seconds there

    @cached_property
    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights for raw pixels, and the bias map. The normalisation is folded into both."""
        return stem_fold(*self.context.weights[STEM_KEY], self.order, self.hw)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        pixels = self.sample.image.pixels if self.sample else rng.integers(0, 256, (*self.hw, 3), np.uint8)
        return [Input(row_pages(pixels), "uint8", "row_major")]

    def reference(self, frame: np.ndarray) -> np.ndarray:
        """Normalise, pad, convolve and apply SiLU, with the original weights. It does not use `stem_fold`."""
        return reference_rows(self.context, frame, self.order, BLOCKS[:1])

    def folded_reference(self, frame: np.ndarray) -> np.ndarray:
        """Compute the kernel's own formulation in float64: the two folded terms, the bias map and SiLU."""
        weight, bias_map = self.folded
        sum_of_terms = torch.from_numpy(np.sum(bf16_terms(weight, 2), axis=0, dtype=np.float64))
        image = from_rows(frame.reshape(-1, 3), self.hw)
        product = to_rows(F.conv2d(image, sum_of_terms, stride=2, padding=1))
        return F.silu(torch.from_numpy(product + bias_map)).numpy()

    def predict(self, frame: np.ndarray) -> np.ndarray:
        weight, bias_map = self.folded
        return StemKernel(weight, self.hw).predict(frame, bias_map)

    @variant(max_rel_err=STOCK_LIMIT)
    def stock(self, backend: Backend) -> Callable:
        weight, bias_map = self.folded
        return StockStem(weight, bias_map, self.hw)

    @variant(max_rel_err=TWO_TERMS, times_stock=1.5, floor=1e-7, programs=1, faster=("stock", "plain"), predicted=True)
    def kernel(self, backend: Backend) -> Callable:
        weight, bias_map = self.folded
        return StemKernel(weight, self.hw, compact_bias=bias_map)

    @variant(max_rel_err=ONE_TERM)
    def plain(self, backend: Backend) -> Callable:
        return PlainStem(*self.context.weights[STEM_KEY], self.order, self.hw)

    @variant(max_rel_err=EXACT_LIMIT, programs=1, faster=("stock", "plain"))
    def exact(self, backend: Backend) -> Callable:
        weight, bias_map = self.folded
        return StemKernel(weight, self.hw, exact=True, compact_bias=bias_map)

    def checks(self, trial: Trial) -> Verdicts:
        """Hold the kernel to its own formulation, and to the same bits from the other forms of its inputs."""
        if trial.variant != "kernel":
            return
        (frame,) = trial.arrays
        _, bias_map = self.folded
        backend = trial.backend

        if self.expensive and trial.target.has_traces:  # an expensive case does not get this check otherwise
            yield "trace", trial.trace_problem()
        yield "folded_reference", trial.error_problem(trial.output, self.folded_reference(frame))

        full_bias_map = backend.upload(bias_map[None, None])
        yield "bias_map", trial.bits_problem(trial.call(*trial.tensors, full_bias_map))

        canvas = backend.upload(frame.reshape(1, 1, -1, 3), "uint8", "row_major")
        rows_from_canvas = backend.fused(CanvasRows(*self.hw), canvas)
        yield "pixel_sticks", trial.bits_problem(trial.call(rows_from_canvas))

    def columns(self, trial: Trial) -> dict[str, Any]:
        """Add the least that a device could move: the image, the float32 parameters and the output, once each."""
        if not trial.backend.on_device:
            return {}
        (frame,) = trial.arrays
        weight, bias = self.context.weights[STEM_KEY]
        output_bytes = FLOAT32_BYTES * trial.output.size
        return {"dram_bytes_least": frame.nbytes + weight.nbytes + bias.nbytes + output_bytes}


class DrawnStem(Stem):
    """A drawn size. The kernel is not held to `stock`, whose many programs would be compiled for each."""

    @variant(max_rel_err=TWO_TERMS, programs=1)
    def kernel(self, backend: Backend) -> Callable:
        return super().kernel(backend)
