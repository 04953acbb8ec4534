"""SceneSeg from the uint8 frame to the logits, on whichever backend the frame is on."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends import backend_of, emulating
from tt_sceneseg.graph.core import Rewrite
from tt_sceneseg.graph.phases import Liveness
from tt_sceneseg.graph.phasing import Phasing
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY, Block, groups_of, size_after
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.tt.blocks import Parts, TtBlock, build
from tt_sceneseg.tt.canvas.kernel import CanvasRows
from tt_sceneseg.tt.class_map.kernel import ClassMapKernel
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.common.stem_fold import stem_fold
from tt_sceneseg.tt.form import LAYER_BY_LAYER
from tt_sceneseg.tt.planes.kernel import Planes, as_tiles
from tt_sceneseg.tt.precision_plan import PrecisionPlan, Preset, load_preset
from tt_sceneseg.tt.slots import Fill, Slots, with_fused_kernels
from tt_sceneseg.tt.stem.kernel import StemKernel
from tt_sceneseg.tt.stock.stem import StockStem
from tt_sceneseg.tt.weight_rounding import widened

__all__ = ["STEM_KEY", "TtSceneSeg"]

CHANNELS = 3  # of a frame
LAST_BLOCK = BLOCKS[-1].name
SKIPPED = {block.skip for block in BLOCKS}  # the blocks whose output a skip link reads later


class _Rewritten(NamedTuple):
    """The model's graph after its rewrites, and the size of that graph's output."""

    graph: fx.Graph
    output_hw: tuple[int, int]


class TtSceneSeg:
    """Runs the network on a frame, wherever that frame is. An array of numpy's runs on the CPU.

    A frame is uint8 and row-major: row pages (1, 1, H, W * 3), or the pixel-stick canvas (1, 1, H * W, 3). The weights
    go to the device on the first call. After that a call stays on the device, and can be captured in a trace.

    - `preset` is `accurate`, `fast`, a plan file, a plan or a `Preset`. It gives each layer its precision, and the
      model its `Form`. A plan always has the form of `fast`. `fast` itself widens the weights that rounding hurts.
    - `fold` folds the decoder even if the preset's form does not.
    - `conv_taps`, `layout` and `phases` turn on the graph rewrites of those names. `phases=True` makes a phase of each
      stage.
    - `slots` puts functions of your own in place of the model's operations.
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
        preset: str | Path | PrecisionPlan | Preset = "accurate",
        fold: bool = False,
    ) -> None:
        chosen = load_preset(preset)
        plan = widened(weights, chosen.plan) if chosen.widens else chosen.plan
        form = replace(chosen.form, folded=True) if fold else chosen.form
        fills = slots or {}
        has_rewrites = conv_taps or layout or phases
        if has_rewrites and (form != LAYER_BY_LAYER or "depthwise_squeeze" in fills):
            raise ValueError("the graph rewrites take the preset accurate, with no fold and no depthwise_squeeze slot")
        if "upsample" in fills or "activation" in fills:  # the fold would leave no place for the user's function
            form = replace(form, folded=False)
        if form.fused:
            fills = with_fused_kernels(fills)

        self._form = form
        self._input_hw = input_hw
        self._slots = Slots(fills, weights, plan, form.memory)
        self._parts = Parts(weights, plan, form, self._slots, se_kernel)
        self._blocks: dict[str, TtBlock] = {}  # each is built when it is first called

        w_u8, bias_map = stem_fold(*weights[STEM_KEY], order, input_hw)
        self._stem: StemKernel | StockStem
        if stem_kernel:
            dtype = plan[STEM_KEY].activations
            self._stem = StemKernel(w_u8, input_hw, compact_bias=bias_map, dtype=dtype, memory=form.memory)
        else:
            self._stem = StockStem(w_u8, bias_map, input_hw)

        self._rewrites: list[Rewrite] = []
        if conv_taps:
            self._rewrites.append(graph.conv_taps)
        if layout:
            self._rewrites.append(graph.layout)
        self._phases = phases
        self._liveness = liveness
        self._graphs: dict[tuple[tuple[int, ...], str], _Rewritten] = {}  # by the frame's shape and the last block

    def __call__(self, frame: Tensor, until: str = LAST_BLOCK) -> FeatureMap:
        """Return the logits as (1, 1, pixels, 3), or the output of the block `until`, in DRAM.

        The encoder takes any `input_hw`, but the blocks after it need the full size.
        """
        output = as_tiles(self._forward(frame, until), "dram")
        if self._form.memory == "l1":  # a result that is kept there would leave the next frame no room
            return _in_dram(output)
        return output

    def classes(self, frame: Tensor) -> Tensor:
        """Return the class of each pixel of a frame, as uint8 of shape (1, 1, H, W)."""
        return self.class_map(self._forward(frame))

    def class_map(self, logits: FeatureMap) -> Tensor:
        """Return the class of each pixel of the logits, as uint8 of shape (1, 1, H, W)."""
        return ClassMapKernel(logits.hw, reads_planes=isinstance(logits, Planes))(logits.tensor)

    def stem(self, frame: Tensor) -> FeatureMap:
        """Run only the stem."""
        rows = self._row_pages(_as_tensor(frame))
        output = self._slots.run("stem", self._stem, rows, block=BLOCKS[0], hw=self._input_hw)
        height, width = self._input_hw
        return FeatureMap(output, (height // 2, width // 2))

    def block(self, block: Block, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        """Run one of the blocks after the stem, and return its output with a row for each pixel."""
        return as_tiles(self.run_block(block, x, skip))

    def run_block(self, block: Block, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        """Do the same, but leave the output as the next block takes it, which may be in planes."""
        if block.name not in self._blocks:
            self._blocks[block.name] = build(block, self._parts)
        with emulating() if self._form.emulated else nullcontext():
            return self._blocks[block.name](x, skip)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._stem.release()
        self._slots.release()
        self._blocks.clear()
        self._graphs.clear()

    def _row_pages(self, frame: Tensor) -> Tensor:
        """Return a frame as row pages, whichever of its two shapes it came in."""
        height, width = self._input_hw
        rows_shape = (1, 1, height, width * CHANNELS)
        canvas_shape = (1, 1, height * width, CHANNELS)
        shape = tuple(frame.shape)
        if shape == rows_shape:
            return frame
        if math.prod(shape) != math.prod(rows_shape) or shape[-1] not in (CHANNELS, width * CHANNELS):
            raise ValueError(f"expected a frame of shape {rows_shape} or {canvas_shape}, not {shape}")
        return backend_of(frame).fused(CanvasRows(height, width), frame)

    def _forward(self, frame: Tensor, until: str = LAST_BLOCK) -> FeatureMap:
        """Run the blocks up to `until`: directly, or as a rewritten graph."""
        frame = _as_tensor(frame)
        blocks = _blocks_up_to(until)
        if not self._rewrites and not self._phases:
            return self._run(frame, blocks)

        shape = tuple(frame.shape)
        if (shape, until) not in self._graphs:
            self._graphs[shape, until] = self._rewrite(shape, blocks)
        rewritten = self._graphs[shape, until]
        return FeatureMap(graph.run(rewritten.graph, frame), rewritten.output_hw)

    def _run(self, frame: Tensor, blocks: Sequence[Block]) -> FeatureMap:
        """Run the blocks one after another, and keep each skip link until its block has read it."""
        with graph.block(STEM_KEY):
            x = self.stem(frame)
        skip_links = {STEM_KEY: self._as_skip_link(x)}
        for block in blocks[1:]:
            with graph.block(block.name):
                # The skip link gets no name here, so that its memory is free as soon as the block ends.
                x = self.run_block(block, x, skip_links.pop(block.skip) if block.skip else None)
            if block.name in SKIPPED:
                skip_links[block.name] = self._as_skip_link(x)
        return x

    def _as_skip_link(self, x: FeatureMap) -> FeatureMap:
        """Return a map in the place where it waits for the decoder, which leaves L1 no room for one in float32."""
        if self._form.memory == "l1" and backend_of(x.tensor).dtype_of(x.tensor) == "float32":
            return _in_dram(x)
        return x

    def _rewrite(self, frame_shape: tuple[int, ...], blocks: Sequence[Block]) -> _Rewritten:
        """Record the blocks as a graph, and apply the chosen rewrites to it."""
        recorded = graph.record(lambda frame: self._run(frame, blocks).tensor, (frame_shape, "row_major"))
        for rewrite in self._rewrites:
            recorded = rewrite(recorded)
        if self._phases:
            phasing = groups_of(blocks) if self._phases is True else self._phases
            recorded = graph.phases(recorded, phasing, self._liveness)
        return _Rewritten(recorded, size_after(blocks, self._input_hw))


def _as_tensor(frame: Tensor) -> Tensor:
    return torch.tensor(frame) if isinstance(frame, np.ndarray) else frame


def _in_dram(x: FeatureMap) -> FeatureMap:
    return FeatureMap(backend_of(x.tensor).move(x.tensor, "dram"), x.hw)


def _blocks_up_to(name: str) -> Sequence[Block]:
    """Return the blocks from the stem to the one of this name, with both included."""
    names = [block.name for block in BLOCKS]
    if name not in names:
        raise ValueError(f"there is no block {name!r}; the blocks are {', '.join(names)}")
    return BLOCKS[: names.index(name) + 1]
