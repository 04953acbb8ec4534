"""Rewrites GroupNorm as a norm of rows, followed by a scale and a shift."""

import math

from torch import fx

from tt_sceneseg.backends.base import Backend, Constant
from tt_sceneseg.graph.core import CopyOf, rewrite
from tt_sceneseg.hardware.formats import Tensor


def group_norm(graph: fx.Graph) -> fx.Graph:
    """Returns the graph with a row norm in place of each GroupNorm."""
    return rewrite(graph, _as_row_norm)


def _as_row_norm(ops: Backend, node: fx.Node, copy_of: CopyOf) -> Tensor | None:
    """Replaces one GroupNorm. In (N, C, ...) the values of a group lie together, so a reshape makes each one row."""
    if node.target != "group_norm":
        return None
    x, shape, groups, scale, shift, eps = copy_of(node.args)
    batch = shape[0]
    values_per_group = math.prod(shape[1:]) // groups
    rows = ops.reshape(x, (1, 1, batch * groups, values_per_group))
    channel_scale = ops.constant(_along_channels(scale, len(shape)))
    channel_shift = ops.constant(_along_channels(shift, len(shape)))

    normalised = ops.reshape(ops.row_norm(rows, eps), shape)
    scaled = ops.multiply(normalised, channel_scale)
    return ops.add(scaled, channel_shift)


def _along_channels(constant: Constant, rank: int) -> Constant:
    """Shapes one value for each channel so that it broadcasts over an (N, C, ...) of this rank."""
    shape = [1] * rank
    shape[1] = -1
    return Constant(constant.array.reshape(shape), constant.dtype)
