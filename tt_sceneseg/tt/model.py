"""SceneSeg from the uint8 frame to the logits, on whichever backend the frame is on."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends import backend_of, emulating
from tt_sceneseg.graph.core import Rewrite
from tt_sceneseg.graph.phases import Liveness
from tt_sceneseg.graph.phasing import Phasing
from tt_sceneseg.hardware.formats import Memory, Tensor
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY, Block, size_after, stages_of
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.tt.blocks import Form, TtBlock, build
from tt_sceneseg.tt.canvas.kernel import CanvasRows
from tt_sceneseg.tt.class_map.kernel import ClassMapKernel
from tt_sceneseg.tt.layers import FeatureMap, stem_fold
from tt_sceneseg.tt.precision_plan import ACCURATE, PrecisionPlan, load_plan
from tt_sceneseg.tt.slots import Fill, Slots, with_fused_kernels
from tt_sceneseg.tt.stem.kernel import StemKernel
from tt_sceneseg.tt.stock.stem import StockStem

__all__ = ["STEM_KEY", "TtSceneSeg"]

SKIPPED = {block.skip for block in BLOCKS}


class TtSceneSeg:
    """A frame is uint8 and row-major: row pages (1, 1, H, W * 3), or the pixel-stick canvas (1, 1, H * W, 3).

    An array of numpy's runs on the CPU.
    Weights go to the device on the first call. After that a call stays on the device, and can be captured in a trace.
    `conv_taps`, `layout` and `phases` turn on the graph rewrites of those names; `phases=True` is a phase a stage.
    `slots` puts functions of your own in place of its steps.
    `preset` is `accurate`, `fast` or a plan. All but the first fold the decoder, fuse the encoder's blocks and stay on
    chip, and on the CPU they round as a device would. `fold` folds the decoder of `accurate` too.
    """

    def __init__(
        self,
        weights: Weights,
        order: str = "bgr",
        stem_kernel: bool = True,
        se_kernel: bool = True,
        *,
        input_hw: tuple[int, int] = INPUT_HW,
        conv_taps: bool = False,
        layout: bool = False,
        phases: bool | Phasing = False,
        liveness: Liveness = "on_chip",
        slots: Mapping[str, Fill] | None = None,
        preset: str | Path | PrecisionPlan = "accurate",
        fold: bool = False,
    ) -> None:
        plan, fills = load_plan(preset), slots or {}
        planned = plan is not ACCURATE
        if (conv_taps or layout or phases) and (planned or fold or "depthwise_squeeze" in fills):
            raise ValueError("the graph rewrites take the preset accurate, with no fold and no depthwise_squeeze slot")
        memory: Memory = "l1" if planned else "dram"
        self._slots = Slots(with_fused_kernels(fills) if planned else fills, weights, plan, memory)
        self._form = Form(weights, plan, self._slots, memory, se_kernel, (planned or fold) and "upsample" not in fills)
        self._hw, self._rounding = input_hw, emulating if planned else nullcontext
        w_u8, bias_map = stem_fold(*weights[STEM_KEY], order, input_hw)
        self._stem = (
            StemKernel(w_u8, input_hw, compact_bias=bias_map, dtype=plan[STEM_KEY].activations, memory=memory)
            if stem_kernel
            else StockStem(w_u8, bias_map, input_hw)
        )
        self._blocks: dict[str, TtBlock] = {}
        self._rewrites: list[Rewrite] = [*[graph.conv_taps] * conv_taps, *[graph.layout] * layout]
        self._phases, self._liveness = phases, liveness
        self._graphs: dict[tuple, tuple[fx.Graph, tuple[int, int]]] = {}

    def __call__(self, frame: Tensor, until: str = BLOCKS[-1].name) -> FeatureMap:
        """The logits as (1, 1, pixels, 3), or the output of block `until`. The encoder takes any `input_hw`."""
        y = self._forward(frame, until)
        if self._form.memory == "l1":  # a result that is kept there would leave the next frame no room
            return FeatureMap(backend_of(y.tensor).move(y.tensor, "dram"), y.hw)
        return y

    def classes(self, frame: Tensor) -> Tensor:
        """The class of each pixel, as uint8 of shape (1, 1, H, W)."""
        return self.class_map(self._forward(frame))

    def class_map(self, logits: FeatureMap) -> Tensor:
        return ClassMapKernel(logits.hw)(logits.tensor)

    def stem(self, frame: Tensor) -> FeatureMap:
        frame = torch.tensor(frame) if isinstance(frame, np.ndarray) else frame
        height, width = self._hw
        ops, rows = backend_of(frame), (1, 1, height, width * 3)
        if math.prod(frame.shape) != math.prod(rows) or frame.shape[-1] not in (3, width * 3):
            raise ValueError(
                f"expected a frame of shape {rows} or {(1, 1, height * width, 3)}, not {tuple(frame.shape)}"
            )
        if tuple(frame.shape) != rows:
            frame = ops.fused(CanvasRows(height, width), frame)
        return FeatureMap(
            self._slots.run("stem", self._stem, frame, block=BLOCKS[0], hw=self._hw), (height // 2, width // 2)
        )

    def block(self, block: Block, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        if block.name not in self._blocks:
            self._blocks[block.name] = build(block, self._form)
        with self._rounding():
            return self._blocks[block.name](x, skip)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._stem.release()
        self._slots.release()
        self._blocks.clear()
        self._graphs.clear()

    def _forward(self, frame: Tensor, until: str = BLOCKS[-1].name) -> FeatureMap:
        frame = torch.tensor(frame) if isinstance(frame, np.ndarray) else frame
        names = [block.name for block in BLOCKS]
        if until not in names:
            raise ValueError(f"there is no block {until!r}; the blocks are {', '.join(names)}")
        blocks = BLOCKS[: names.index(until) + 1]
        if not (self._rewrites or self._phases):
            return self._run(frame, blocks)
        if (key := (tuple(frame.shape), until)) not in self._graphs:
            self._graphs[key] = self._rewritten(key[0], blocks)
        rewritten, hw = self._graphs[key]
        return FeatureMap(graph.run(rewritten, frame), hw)

    def _run(self, frame: Tensor, blocks: Sequence[Block]) -> FeatureMap:
        with graph.block(STEM_KEY):
            x = self.stem(frame)
        skips = {STEM_KEY: self._kept(x)}
        for block in blocks[1:]:
            with graph.block(block.name):
                x = self.block(block, x, skips.pop(block.skip) if block.skip else None)
            if block.name in SKIPPED:
                skips[block.name] = self._kept(x)
        return x

    def _kept(self, skip: FeatureMap) -> FeatureMap:
        """The decoder leaves L1 no room for a skip link in float32."""
        ops = backend_of(skip.tensor)
        if self._form.memory == "l1" and ops.dtype_of(skip.tensor) == "float32":
            return FeatureMap(ops.move(skip.tensor, "dram"), skip.hw)
        return skip

    def _rewritten(self, shape: tuple[int, ...], blocks: Sequence[Block]) -> tuple[fx.Graph, tuple[int, int]]:
        recorded = graph.record(lambda frame: self._run(frame, blocks).tensor, (shape, "row_major"))
        for rewrite in self._rewrites:
            recorded = rewrite(recorded)
        if self._phases:
            recorded = graph.phases(
                recorded, stages_of(blocks) if self._phases is True else self._phases, self._liveness
            )
        return recorded, size_after(blocks, self._hw)
