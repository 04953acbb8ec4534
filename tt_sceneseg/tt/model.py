"""SceneSeg from the uint8 frame to the logits, on whichever backend the frame is on."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Tensor
from tt_sceneseg.graph.core import Rewrite
from tt_sceneseg.graph.phase_plan import PhasePlan
from tt_sceneseg.graph.phases import Liveness
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY, Block, size_after, stages_of
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.tt.blocks import TtBlock
from tt_sceneseg.tt.canvas import CanvasRows
from tt_sceneseg.tt.layers import FeatureMap, stem_fold
from tt_sceneseg.tt.slots import Fill, Slots
from tt_sceneseg.tt.stem import StemKernel
from tt_sceneseg.tt.stock_stem import StockStem

__all__ = ["STEM_KEY", "TtSceneSeg"]

SKIPPED = {block.skip for block in BLOCKS}


class TtSceneSeg:
    """A frame is uint8 and row-major: row pages (1, 1, H, W * 3), or the pixel-stick canvas (1, 1, H * W, 3).

    An array of numpy's runs on the CPU.
    Weights go to the device on the first call. After that a call stays on the device, and can be captured in a trace.
    `conv_taps`, `layout` and `phases` turn on the graph rewrites of those names; `phases=True` is a phase a stage.
    `slots` puts functions of your own in place of its steps.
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
        phases: bool | PhasePlan = False,
        liveness: Liveness = "on_chip",
        slots: Mapping[str, Fill] | None = None,
    ) -> None:
        self._slots = Slots(slots or {}, weights)
        self._weights, self._se_kernel, self._hw = weights, se_kernel, input_hw
        w_u8, bias_map = stem_fold(*weights[STEM_KEY], order, input_hw)
        self._stem = (
            StemKernel(w_u8, input_hw, compact_bias=bias_map) if stem_kernel else StockStem(w_u8, bias_map, input_hw)
        )
        self._blocks: dict[str, TtBlock] = {}
        self._rewrites: list[Rewrite] = [*[graph.conv_taps] * conv_taps, *[graph.layout] * layout]
        self._phases, self._liveness = phases, liveness
        self._graphs: dict[tuple, tuple[fx.Graph, tuple[int, int]]] = {}

    def __call__(self, frame: Tensor, until: str = BLOCKS[-1].name) -> FeatureMap:
        """The logits as (1, 1, pixels, 3), or the output of block `until`. The encoder takes any `input_hw`."""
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
            self._blocks[block.name] = TtBlock(block, self._weights, self._se_kernel, self._slots)
        return self._blocks[block.name](x, skip)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._stem.release()
        self._slots.release()
        self._blocks.clear()
        self._graphs.clear()

    def _run(self, frame: Tensor, blocks: Sequence[Block]) -> FeatureMap:
        with graph.block(STEM_KEY):
            x = self.stem(frame)
        skips = {STEM_KEY: x}
        for block in blocks[1:]:
            with graph.block(block.name):
                x = self.block(block, x, skips.pop(block.skip) if block.skip else None)
            if block.name in SKIPPED:
                skips[block.name] = x
        return x

    def _rewritten(self, shape: tuple[int, ...], blocks: Sequence[Block]) -> tuple[fx.Graph, tuple[int, int]]:
        recorded = graph.record(lambda frame: self._run(frame, blocks).tensor, (shape, "row_major"))
        for rewrite in self._rewrites:
            recorded = rewrite(recorded)
        if self._phases:
            recorded = graph.phases(
                recorded, stages_of(blocks) if self._phases is True else self._phases, self._liveness
            )
        return recorded, size_after(blocks, self._hw)
