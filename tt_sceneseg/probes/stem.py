"""The stem: 32x64 random pixels in both channel orders, and each sample at full size."""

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
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.activations import from_rows, reference_rows, to_rows
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY
from tt_sceneseg.tt.canvas.kernel import CanvasRows
from tt_sceneseg.tt.layers import bf16_terms, stem_fold
from tt_sceneseg.tt.stem.kernel import StemKernel
from tt_sceneseg.tt.stock.stem import PlainStem, StockStem

TWO_TERMS = {"cpu": 3e-5, "device": 1e-3}


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield from (Stem(context, (32, 64), order) for order in ("bgr", "rgb"))
    yield from (Stem(context, INPUT_HW, context.order, sample) for sample in context.samples)


class Stem(Case):
    def __init__(self, context: Context, hw: tuple[int, int], order: str, sample: Sample | None = None) -> None:
        self.context, self.hw, self.order, self.sample = context, hw, order, sample
        self.id = f"{hw[0]}x{hw[1]}_{sample.name if sample else order}"
        self.smallest, self.output_hw = sample is None, (hw[0] // 2, hw[1] // 2)
        self.expensive = context.simulated and not self.smallest  # many seconds a call

    @cached_property
    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        return stem_fold(*self.context.weights[STEM_KEY], self.order, self.hw)

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        pixels = self.sample.image.pixels if self.sample else rng.integers(0, 256, (*self.hw, 3), np.uint8)
        return [Input(row_pages(pixels), "uint8", "row_major")]

    def reference(self, frame: np.ndarray) -> np.ndarray:
        """Normalise, pad, convolve and SiLU on the original weights. It shares nothing with `stem_fold`."""
        return reference_rows(self.context, frame, self.order, BLOCKS[:1])

    def folded_reference(self, frame: np.ndarray) -> np.ndarray:
        """The kernel's own formulation in float64: the two folded terms, the bias map and SiLU."""
        two_terms = torch.from_numpy(np.sum(bf16_terms(self.folded[0], 2), axis=0, dtype=np.float64))
        product = to_rows(F.conv2d(from_rows(frame.reshape(-1, 3), self.hw), two_terms, stride=2, padding=1))
        return F.silu(torch.from_numpy(product + self.folded[1])).numpy()

    def predict(self, frame: np.ndarray) -> np.ndarray:
        return StemKernel(self.folded[0], self.hw).predict(frame, self.folded[1])

    @variant(max_rel_err=TWO_TERMS | {"device": 3e-3})  # conv2d reads its partial sums back as TF32
    def stock(self, backend: Backend) -> Callable:
        return StockStem(*self.folded, self.hw)

    @variant(max_rel_err=TWO_TERMS, times_stock=1.5, floor=1e-7, programs=1, faster=True, predicted=True)
    def kernel(self, backend: Backend) -> Callable:
        return StemKernel(self.folded[0], self.hw, compact_bias=self.folded[1])

    @variant(max_rel_err={"cpu": 0.02, "device": 0.1})
    def plain(self, backend: Backend) -> Callable:
        return PlainStem(*self.context.weights[STEM_KEY], self.order, self.hw)

    @variant(max_rel_err=2e-6, programs=1, faster=True)
    def exact(self, backend: Backend) -> Callable:
        return StemKernel(self.folded[0], self.hw, exact=True, compact_bias=self.folded[1])

    def checks(self, trial: Trial) -> Verdicts:
        if trial.variant != "kernel":
            return
        (frame,), bias_map, upload = trial.arrays, self.folded[1], trial.backend.upload
        if self.expensive and trial.target.has_traces:
            yield "trace", trial.trace_problem()
        yield "folded_reference", trial.error_problem(trial.output, self.folded_reference(frame))
        yield "bias_map", trial.bits_problem(trial.call(*trial.tensors, upload(bias_map[None, None])))
        canvas = upload(frame.reshape(1, 1, -1, 3), "uint8", "row_major")
        yield "pixel_sticks", trial.bits_problem(trial.call(trial.backend.fused(CanvasRows(*self.hw), canvas)))

    def columns(self, trial: Trial) -> dict[str, Any]:
        """The least that can move is the image, the float32 parameters and the output, once each."""
        least = sum(each.nbytes for each in (*trial.arrays, *self.context.weights[STEM_KEY])) + 4 * trial.output.size
        return {"dram_bytes_least": least} if trial.backend.on_device else {}
