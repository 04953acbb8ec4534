"""GroupNorm as a row norm and an affine step."""

import math
from collections.abc import Callable
from typing import Any

from torch import fx

from tt_sceneseg.backends.base import Backend, Constant
from tt_sceneseg.graph.core import rewrite
from tt_sceneseg.hardware.formats import Tensor


def group_norm(graph: fx.Graph) -> fx.Graph:
    return rewrite(graph, _rule)


def _rule(ops: Backend, node: fx.Node, new: Callable[[Any], Any]) -> Tensor | None:
    if node.target != "group_norm":
        return None
    x, shape, groups, scale, shift, eps = new(node.args)
    rows = ops.reshape(x, (1, 1, shape[0] * groups, math.prod(shape[1:]) // groups))
    by_channel = (1, -1, *[1] * (len(shape) - 2))
    scale, shift = (ops.constant(Constant(each.array.reshape(by_channel), each.dtype)) for each in (scale, shift))
    return ops.add(ops.multiply(ops.reshape(ops.row_norm(rows, eps), shape), scale), shift)
