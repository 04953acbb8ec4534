"""Checks our conversions of a tiled map to planes and back, which must keep every value.

Two mistakes that undo each other would pass here. The probe `convolution` computes on the planes in between.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Input, Size, variant
from tt_sceneseg.probes.blocks import REDUCED_FRAME
from tt_sceneseg.probes.convolution import DECODER
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE
from tt_sceneseg.probes.encoder_shapes import ON_A_SIMULATOR, ONLY_A_CARD_CAN_TELL
from tt_sceneseg.probes.one_layer import random_map
from tt_sceneseg.reference.config import INPUT_HW, blocks_before, size_after
from tt_sceneseg.tt.common.programs import FACE, round_up
from tt_sceneseg.tt.planes.kernel import LEAST_CHANNELS, FromPlanes, ToPlanes

MOST_DRAWN_VALUES = 2**17  # so that a simulator is done with them in seconds


def cases(context: Context) -> Iterator[Case]:
    yield ThereAndBack((5, 17), 40, step=1, smallest=True)  # fills neither a tile nor a plane
    frame = REDUCED_FRAME if context.simulated else INPUT_HW
    for block in DECODER:
        if block.skip:
            hw = size_after([*blocks_before(block), block], frame)
            yield ThereAndBack(hw, block.layers["skip"].shape[1], step=2)


def scan(context: Context, size: Size) -> Case:
    """Draw a map, its channels, and whether each 2 x 2 pixels become one."""
    step = size("step", 1, 2)
    channels = size("channels", LEAST_CHANNELS, 1280, multiple=LEAST_CHANNELS)
    most_pixels = MOST_DRAWN_VALUES // channels
    height = size("height", step, min(140, most_pixels // step), multiple=step)
    width = size("width", step, min(140, most_pixels // height), multiple=step)
    return ThereAndBack((height, width), channels, step)


class ThereAndBack(Case):
    """A random bf16 map. With a `step` of 2 it comes back with each 2 x 2 pixels as one, as a skip link is read."""

    timed = ONLY_ON_A_DEVICE

    def __init__(self, hw: tuple[int, int], channels: int, step: int, smallest: bool = False) -> None:
        height, width = hw
        self.hw = hw
        self.channels = channels
        self.step = step
        self.smallest = smallest
        self.output_hw: tuple[int, int] = (height // step, width // step)
        self.padded_channels = round_up(channels, FACE)
        self.output_channels = step**2 * self.padded_channels
        self.id = f"c{channels}_{height}x{width}_step{step}"

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [random_map(rng, self.hw, self.channels)]

    def reference(self, x: np.ndarray) -> np.ndarray:
        image = np.zeros((*self.hw, self.padded_channels))
        image[..., : self.channels] = x.reshape(*self.hw, -1)
        corners = [image[row :: self.step, column :: self.step] for row, column in np.ndindex(self.step, self.step)]
        return np.concatenate(corners, axis=-1).reshape(1, 1, -1, self.output_channels)

    @variant(max_abs_err=0, expensive=ON_A_SIMULATOR)
    def stock(self, backend: Backend) -> Callable:
        return partial(self._on_stock_ops, backend.placed(None, "dram"))

    @variant(max_abs_err=0, expensive=ON_A_SIMULATOR)
    def plain(self, backend: Backend) -> Callable:
        return partial(self._on_stock_ops, backend.placed(None, "l1"))

    @variant(max_abs_err=0, programs=2, faster=ONLY_A_CARD_CAN_TELL)
    def kernel(self, backend: Backend) -> Callable:
        return BothWays(ToPlanes(self.hw, self.step), FromPlanes(self.output_hw, self.output_channels, "l1"))

    def _on_stock_ops(self, ops: Backend, x: Tensor) -> Tensor:
        """Make the same planes with one permutation, and tiles of them with another."""
        height, width = self.output_hw
        pixels = ops.relayout(x, "row_major")
        if self.padded_channels > self.channels:
            pixels = ops.pad(pixels, [(0, 0), (0, 0), (0, 0), (0, self.padded_channels - self.channels)])
        faces = ops.reshape(pixels, (height, self.step, width, self.step * self.padded_channels // FACE, FACE))
        planes = ops.reshape(ops.permute(faces, (0, 1, 3, 2, 4)), (height, -1, width, FACE))

        by_pixel = ops.permute(planes, (0, 2, 1, 3))
        return ops.relayout(ops.reshape(by_pixel, (1, 1, height * width, self.output_channels)), "tile")


class BothWays:
    """Runs the two conversions, one after the other."""

    def __init__(self, there: ToPlanes, back: FromPlanes) -> None:
        self.there = there
        self.back = back

    def __call__(self, x: Tensor) -> Tensor:
        ops = backend_of(x).placed(None, "l1")
        return ops.fused(self.back, ops.fused(self.there, x))
