"""SceneSeg from the uint8 frame to the logits, on whichever backend the frame is on."""

import math
from collections.abc import Sequence

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Tensor
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, STEM_KEY, Block
from tt_sceneseg.reference.weights import Weights
from tt_sceneseg.tt.blocks import TtBlock
from tt_sceneseg.tt.layers import FeatureMap, stem_fold
from tt_sceneseg.tt.stem import StemKernel
from tt_sceneseg.tt.stock_stem import StockStem

__all__ = ["STEM_KEY", "TtSceneSeg"]

SKIPPED = {block.skip for block in BLOCKS}


class TtSceneSeg:
    """A frame is uint8 and row-major: row pages (1, 1, H, W * 3), or the pixel-stick canvas (1, 1, H * W, 3).

    Weights go to the device on the first call. After that a call stays on the device, and can be captured in a trace.
    """

    def __init__(
        self,
        weights: Weights,
        order: str = "bgr",
        stem_kernel: bool = True,
        se_kernel: bool = True,
        *,
        input_hw: tuple[int, int] = INPUT_HW,
    ) -> None:
        self._weights, self._se_kernel, self._hw = weights, se_kernel, input_hw
        w_u8, bias_map = stem_fold(*weights[STEM_KEY], order, input_hw)
        self._stem = StemKernel(w_u8, input_hw, compact_bias=bias_map) if stem_kernel else StockStem(w_u8, bias_map, input_hw)
        self._blocks: dict[str, TtBlock] = {}

    def __call__(self, frame: Tensor, until: str = BLOCKS[-1].name) -> FeatureMap:
        """The logits as (1, 1, pixels, 3), or the output of block `until`. The encoder takes any size that the stem does."""
        names = [block.name for block in BLOCKS]
        if until not in names:
            raise ValueError(f"there is no block {until!r}; the blocks are {', '.join(names)}")
        return self._run(frame, BLOCKS[: names.index(until) + 1])

    def stem(self, frame: Tensor) -> FeatureMap:
        height, width = self._hw
        ops, rows = backend_of(frame), (1, 1, height, width * 3)
        if math.prod(frame.shape) != math.prod(rows) or frame.shape[-1] not in (3, width * 3):
            raise ValueError(f"expected a frame of shape {rows} or {(1, 1, height * width, 3)}, not {tuple(frame.shape)}")
        if tuple(frame.shape) != rows:
            frame = ops.reshape(frame, rows)
        return FeatureMap(self._stem(frame), (height // 2, width // 2))

    def block(self, block: Block, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        if block.name not in self._blocks:
            self._blocks[block.name] = TtBlock(block, self._weights, self._se_kernel)
        return self._blocks[block.name](x, skip)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._stem.release()
        self._blocks.clear()

    def _run(self, frame: Tensor, blocks: Sequence[Block]) -> FeatureMap:
        x = self.stem(frame)
        skips = {STEM_KEY: x}
        for block in blocks[1:]:
            x = self.block(block, x, skips.pop(block.skip) if block.skip else None)
            if block.name in SKIPPED:
                skips[block.name] = x
        return x
