"""A k x k convolution as one matmul for each tap, accumulated, with no patch matrix."""

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

from torch import fx

from tt_sceneseg.backends.base import EXACT, Backend, Constant, Conv
from tt_sceneseg.graph.core import rewrite
from tt_sceneseg.hardware.formats import Tensor

MIN_CHANNELS = 64  # with fewer inputs, a tap's matmul is too shallow to be worth a program


def conv_taps(graph: fx.Graph) -> fx.Graph:
    return rewrite(graph, _rule)


def _rule(ops: Backend, node: fx.Node, new: Callable[[Any], Any]) -> Tensor | None:
    if node.target != "conv2d":
        return None
    x, conv, batch, hw = new(node.args)
    if conv.groups != 1 or conv.weight.shape[1] < MIN_CHANNELS or conv.precision != EXACT:
        return None
    image = ops.reshape(ops.relayout(x, "row_major"), (batch, *hw, conv.weight.shape[1]))
    if any(conv.padding):
        image = ops.pad(image, [(0, 0), conv.padding[:2], conv.padding[2:], (0, 0)])
    first, *others = product(*map(range, conv.weight.shape[2:]))
    bias = None if conv.bias is None else ops.constant(Constant(conv.bias[None]))

    def tap(at: tuple[int, ...], bias: Tensor | None = None, activation: str | None = None) -> Tensor:
        weight = ops.constant(Constant(conv.weight[:, :, at[0], at[1]].T, fidelity=EXACT.fidelity))
        return ops.linear(_pixels_under(ops, image, conv, batch, hw, at), weight, bias, activation)

    total = tap(first, bias, None if others else conv.activation)
    return reduce(lambda sum_, at: ops.add(sum_, tap(at), conv.activation if at == others[-1] else None), others, total)


def _pixels_under(
    ops: Backend, image: Tensor, conv: Conv, batch: int, hw: tuple[int, int], at: tuple[int, ...]
) -> Tensor:
    """The input pixel that this tap meets for each output pixel."""
    channels, size = conv.weight.shape[1], conv.output_hw(hw)
    start = [offset * conv.dilation for offset in at]
    stop = [start[axis] + (size[axis] - 1) * conv.stride[axis] + 1 for axis in (0, 1)]
    window = ops.slice(image, (0, *start, 0), (batch, *stop, channels), (1, *conv.stride, 1))
    return ops.relayout(ops.reshape(window, (1, 1, batch * size[0] * size[1], channels)), "tile")
