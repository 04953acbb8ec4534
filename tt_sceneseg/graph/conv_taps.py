"""Rewrites a k x k convolution as a sum of matmuls, one for each tap, so that no patch matrix is built.

A tap is one position in the convolution's window.
"""

from itertools import product
from typing import NamedTuple

from torch import fx

from tt_sceneseg.backends.base import EXACT, Backend, Constant, Conv
from tt_sceneseg.graph.core import CopyOf, rewrite
from tt_sceneseg.hardware.formats import Tensor

MIN_CHANNELS = 64  # With fewer input channels, a tap's matmul is too shallow to be worth a program.
NO_PADDING = (0, 0)


class Tap(NamedTuple):
    """A position in the convolution's window."""

    row: int
    column: int


def conv_taps(graph: fx.Graph) -> fx.Graph:
    """Returns the graph with each convolution as matmuls, if it is ungrouped, deep enough and of full precision."""
    return rewrite(graph, _as_matmuls)


def _as_matmuls(ops: Backend, node: fx.Node, copy_of: CopyOf) -> Tensor | None:
    """Replaces one convolution. The first matmul adds the bias, and the last op applies the activation."""
    if node.target != "conv2d":
        return None
    x, conv, batch, hw = copy_of(node.args)
    _, channels, window_height, window_width = conv.weight.shape
    if conv.groups != 1 or channels < MIN_CHANNELS or conv.precision != EXACT:
        return None

    image = _padded_image(ops, x, conv, batch, hw)
    bias = None if conv.bias is None else ops.constant(Constant(conv.bias[None]))

    def product_of(tap: Tap, bias: Tensor | None = None, activation: str | None = None) -> Tensor:
        weight = ops.constant(Constant(conv.weight[:, :, tap.row, tap.column].T, fidelity=EXACT.fidelity))
        pixels = _pixels_under(tap, ops, image, conv, batch, hw)
        return ops.linear(pixels, weight, bias, activation)

    taps = [Tap(row, column) for row, column in product(range(window_height), range(window_width))]
    if len(taps) == 1:
        return product_of(taps[0], bias, conv.activation)
    total = product_of(taps[0], bias)
    for tap in taps[1:]:
        activation = conv.activation if tap == taps[-1] else None
        total = ops.add(total, product_of(tap), activation)
    return total


def _padded_image(ops: Backend, x: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor:
    """Returns the feature map as a row-major (batch, height, width, channels), with the convolution's padding."""
    channels = conv.weight.shape[1]
    image = ops.reshape(ops.relayout(x, "row_major"), (batch, *hw, channels))
    if not any(conv.padding):
        return image
    top, bottom, left, right = conv.padding
    return ops.pad(image, [NO_PADDING, (top, bottom), (left, right), NO_PADDING])


def _pixels_under(tap: Tap, ops: Backend, image: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor:
    """Returns a tiled feature map that has, for each output pixel, the input pixel that this tap meets."""
    channels = conv.weight.shape[1]
    output_height, output_width = conv.output_hw(hw)
    row_stride, column_stride = conv.stride
    first_row = tap.row * conv.dilation
    first_column = tap.column * conv.dilation
    last_row = first_row + (output_height - 1) * row_stride
    last_column = first_column + (output_width - 1) * column_stride

    start = (0, first_row, first_column, 0)
    stop = (batch, last_row + 1, last_column + 1, channels)
    step = (1, row_stride, column_stride, 1)
    pixels = ops.slice(image, start, stop, step)
    feature_map = ops.reshape(pixels, (1, 1, batch * output_height * output_width, channels))
    return ops.relayout(feature_map, "tile")
