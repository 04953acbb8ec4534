"""The stem on the backend's own convolution: at the precision of our kernel, and at its fastest."""

from functools import reduce

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import QUICKEST, Constant, Conv, Precision, Tiling
from tt_sceneseg.backends.rounding import OPERAND_BITS, cut
from tt_sceneseg.hardware import tensix
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.reference.config import channel_statistics
from tt_sceneseg.tt.common.stem_fold import WHITE, stem_fold
from tt_sceneseg.tt.common.terms import bf16_terms

CHANNELS = 3  # of the image
OUTPUTS = 32  # the stem's channels
WINDOW_ROWS = 3
WINDOW_STICKS = 2
PAIR = 2  # the pixels of the narrowest stick
PAIR_VALUES = PAIR * CHANNELS


def _over_sticks(pixels: int, weight: np.ndarray, bias: np.ndarray | None = None, fast: bool = False) -> Conv:
    """Return the 3 x 3, stride 2 stem as a 3 x 2 convolution over sticks of several pixels.

    A stick is what ttnn takes for one pixel. An input stick has `pixels` real ones, and an output stick half as many.
    Most of the stem's time in ttnn goes into cutting image rows into sticks, and wider sticks are fewer.
    """
    # The window is a stick and the one to its left. Each output pixel has its three taps somewhere in those two.
    by_output_pixel = []
    for centre in range(0, pixels, 2):
        zeros_before = pixels + centre - 1
        zeros_after = pixels - centre - 2
        by_output_pixel.append(np.pad(weight, ((0, 0), (0, 0), (0, 0), (zeros_before, zeros_after))))
    wide = np.concatenate(by_output_pixel).reshape(-1, CHANNELS, WINDOW_ROWS, WINDOW_STICKS, pixels)
    wide = wide.transpose(0, 4, 1, 2, 3)  # a stick's pixels join its channels
    return Conv(
        wide.reshape(-1, pixels * CHANNELS, WINDOW_ROWS, WINDOW_STICKS),
        None if bias is None else np.tile(bias, pixels // 2),
        stride=(2, 1),
        padding=(1, 1, 1, 0),
        activation="silu" if fast else None,
        precision=QUICKEST if fast else Precision("bfloat16"),
        fast=fast,
        tiling=Tiling("height", double_buffered=False),
        output_layout="tile" if pixels == PAIR else "row_major",  # row-major sticks are the cheaper to cut up again
    )


class StockStem:
    """Runs the stem as a bf16 cast, a reshape, one convolution for each weight term, and a float32 epilogue.

    The epilogue sums the convolutions, adds the bias map, and applies SiLU.
    """

    def __init__(
        self, w_u8: np.ndarray, bias_map: np.ndarray, input_hw: tuple[int, int], weight_terms: int = 2
    ) -> None:
        height, width = input_hw
        self._pairs_hw = (height, width // PAIR)
        self._convs = [_over_sticks(PAIR, term) for term in bf16_terms(w_u8, weight_terms)]
        self._bias = Constant(bias_map[None, None])

    def __call__(self, image: Tensor) -> Tensor:
        ops = backend_of(image)
        on_chip = ops.placed(None, "l1")
        pairs = on_chip.reshape(ops.cast(image, "bfloat16"), (1, 1, -1, PAIR_VALUES))
        products = [ops.conv2d(pairs, conv, 1, self._pairs_hw) for conv in self._convs]
        return ops.add(reduce(on_chip.add, products), ops.constant(self._bias), "silu")

    def predict(self, image: np.ndarray) -> np.ndarray:
        """Return what a device computes, by `tensix.matmul`."""
        spare_values = (0, tensix.GROUP - PAIR_VALUES)  # ttnn pads a pair of pixels to a whole group of products
        pairs = np.pad(image.reshape(*self._pairs_hw, PAIR_VALUES), ((1, 0), (1, 0), spare_values))
        windows = sliding_window_view(pairs, (WINDOW_ROWS, WINDOW_STICKS, tensix.GROUP))[::2]
        row_values = WINDOW_STICKS * tensix.GROUP
        patches = windows.reshape(-1, WINDOW_ROWS * row_values)
        last_row = (WINDOW_ROWS - 1) * row_values  # where it starts in a patch

        total = self._bias.array
        for conv in self._convs:
            taps = np.pad(conv.weight.transpose(2, 3, 1, 0), ((0, 0), (0, 0), spare_values, (0, 0)))
            taps = taps.reshape(-1, OUTPUTS)
            of_upper_rows = tensix.matmul(patches[:, :last_row], taps[:last_row])
            of_last_row = tensix.matmul(patches[:, last_row:], taps[last_row:])
            # Before the window's last row, ttnn reads the sums so far back as an operand, which cuts them.
            total = total + cut(torch.from_numpy(of_upper_rows), OPERAND_BITS).numpy() + of_last_row
        return total * expit(total)

    def release(self) -> None:
        """Free the device's copy of the weights. The next call uploads them again."""
        self._bias.resident.clear()
        for conv in self._convs:
            conv.resident.clear()


class PlainStem:
    """Runs the stem as fast as stock ops can: one bf16 convolution with fused bias and SiLU, whose output stays in L1.

    A fused bias is the same at every pixel, so the mean is taken off first. Zero padding is then right at the border.
    """

    STICK = 16  # pixels; the fastest of 1, 2, 8 and 16

    def __init__(self, weight: np.ndarray, bias: np.ndarray, order: str, input_hw: tuple[int, int]) -> None:
        height, width = input_hw
        w_u8, _ = stem_fold(weight, bias, order, input_hw)
        unit_mean, _ = channel_statistics(order)
        mean = WHITE * unit_mean
        # A pixel less a whole number is exact in bf16. So only that much is subtracted, and the bias takes the rest.
        whole_mean = np.round(mean)
        fused_bias = bias - w_u8.sum((2, 3)) @ (mean - whole_mean)
        mean_row = np.tile(whole_mean, (1, 1, 1, width))

        self._sticks_hw = (height, width // self.STICK)
        self._mean = Constant(mean_row.astype(np.float32), "bfloat16", "row_major")
        self._conv = _over_sticks(self.STICK, w_u8, fused_bias.astype(np.float32), fast=True)

    def __call__(self, image: Tensor) -> Tensor:
        ops = backend_of(image)
        on_chip = ops.placed(None, "l1")
        centred = ops.subtract(ops.cast(image, "bfloat16"), ops.constant(self._mean), "bfloat16")
        y = on_chip.reshape(centred, (1, 1, -1, self.STICK * CHANNELS))
        y = ops.conv2d(y, self._conv, 1, self._sticks_hw)
        return on_chip.reshape(ops.move(y, "l1"), (1, 1, -1, OUTPUTS))
