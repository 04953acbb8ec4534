"""The stem on the backend's own convolution."""

from functools import reduce

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import QUICKEST, Constant, Conv, Precision, Tiling
from tt_sceneseg.backends.rounding import OPERAND_BITS, cut
from tt_sceneseg.hardware import tensix
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.reference.config import channel_statistics
from tt_sceneseg.tt.layers import bf16_terms, stem_fold


def _over_sticks(pixels: int, weight: np.ndarray, bias: np.ndarray | None = None, fast: bool = False) -> Conv:
    """The 3 x 3, stride 2 stem as a 3 x 2 convolution over sticks of several pixels, in and out.

    Most of the stem's time in ttnn goes into cutting image rows into sticks, and wider sticks are fewer.
    """
    each = [np.pad(weight, ((0, 0), (0, 0), (0, 0), (pixels - 1 + at, pixels - 2 - at))) for at in range(0, pixels, 2)]
    wide = np.concatenate(each).reshape(-1, 3, 3, 2, pixels).transpose(0, 4, 1, 2, 3)
    return Conv(
        wide.reshape(-1, 3 * pixels, 3, 2),
        None if bias is None else np.tile(bias, pixels // 2),
        stride=(2, 1),
        padding=(1, 1, 1, 0),
        activation="silu" if fast else None,
        precision=QUICKEST if fast else Precision("bfloat16"),
        fast=fast,
        tiling=Tiling("height", double_buffered=False),
        output_layout="tile" if pixels == 2 else "row_major",  # row-major sticks are the cheaper to cut up again
    )


class StockStem:
    """bf16 cast, reshape, one convolution for each weight term, and a float32 epilogue: sum, bias map, SiLU."""

    def __init__(
        self, w_u8: np.ndarray, bias_map: np.ndarray, input_hw: tuple[int, int], weight_terms: int = 2
    ) -> None:
        self._pairs_hw = (input_hw[0], input_hw[1] // 2)
        self._convs = [_over_sticks(2, term) for term in bf16_terms(w_u8, weight_terms)]
        self._bias = Constant(bias_map[None, None])

    def __call__(self, image: Tensor) -> Tensor:
        ops = backend_of(image)
        on_chip = ops.placed(None, "l1")
        pairs = on_chip.reshape(ops.cast(image, "bfloat16"), (1, 1, -1, 6))
        products = [ops.conv2d(pairs, conv, 1, self._pairs_hw) for conv in self._convs]
        return ops.add(reduce(on_chip.add, products), ops.constant(self._bias), "silu")

    def predict(self, image: np.ndarray) -> np.ndarray:
        """By `tensix.matmul`. ttnn pads a pair of pixels to a whole group of products."""
        spare, last_row = (0, tensix.GROUP - 6), 4 * tensix.GROUP
        pairs = np.pad(image.reshape(*self._pairs_hw, 6), ((1, 0), (1, 0), spare))
        patches = sliding_window_view(pairs, (3, 2, tensix.GROUP))[::2].reshape(-1, 6 * tensix.GROUP)
        total = self._bias.array
        for conv in self._convs:
            taps = np.pad(conv.weight.transpose(2, 3, 1, 0), ((0, 0), (0, 0), spare, (0, 0))).reshape(-1, TILE)
            upper, lower = (tensix.matmul(patches[:, k], taps[k]) for k in (slice(last_row), slice(last_row, None)))
            # Before the window's last row, it reads the sums so far back as an operand.
            total = total + cut(torch.from_numpy(upper), OPERAND_BITS).numpy() + lower
        return total * expit(total)

    def release(self) -> None:
        self._bias.resident.clear()
        for conv in self._convs:
            conv.resident.clear()


class PlainStem:
    """The fastest stock stem: one bf16 convolution with fused bias and SiLU, whose output stays in L1.

    A fused bias is the same at every pixel, so the mean is taken off first. Zero padding is then right at the border.
    """

    STICK = 16  # pixels; the fastest of 1, 2, 8 and 16

    def __init__(self, weight: np.ndarray, bias: np.ndarray, order: str, input_hw: tuple[int, int]) -> None:
        w_u8, _ = stem_fold(weight, bias, order, input_hw)
        mean = 255 * channel_statistics(order)[0]
        whole = np.round(mean)  # a pixel less a whole number is exact in bf16
        self._sticks_hw = (input_hw[0], input_hw[1] // self.STICK)
        self._mean = Constant(np.tile(whole, (1, 1, 1, input_hw[1])).astype(np.float32), "bfloat16", "row_major")
        self._conv = _over_sticks(
            self.STICK, w_u8, (bias - w_u8.sum((2, 3)) @ (mean - whole)).astype(np.float32), fast=True
        )

    def __call__(self, image: Tensor) -> Tensor:
        ops = backend_of(image)
        centred = ops.subtract(ops.cast(image, "bfloat16"), ops.constant(self._mean), "bfloat16")
        on_chip = ops.placed(None, "l1")
        y = ops.conv2d(on_chip.reshape(centred, (1, 1, -1, 3 * self.STICK)), self._conv, 1, self._sticks_hw)
        return on_chip.reshape(ops.move(y, "l1"), (1, 1, -1, 32))
