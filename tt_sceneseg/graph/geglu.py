"""The first half of the last axis times the GELU of the second half, as one fused op."""

from collections.abc import Callable
from typing import Any

from torch import fx

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.graph.core import layout_of, rewrite, shape_of
from tt_sceneseg.graph.geglu_kernel import GegluKernel
from tt_sceneseg.hardware.formats import TILE, Tensor


def geglu(graph: fx.Graph) -> fx.Graph:
    """It applies where each half is a whole number of tiles wide."""
    return rewrite(graph, _rule)


def _rule(ops: Backend, node: Any, new: Callable[[Any], Any]) -> Tensor | None:
    for value, gate in (node.args, node.args[::-1]) if node.target == "multiply" else ():
        if value.target == "slice" and gate.target == "activate" and gate.args[1] == "gelu":
            x = value.args[0]
            if _is_half(value, x, 0) and _is_half(gate.args[0], x, 1) and layout_of(x) == "tile":
                return ops.fused(GegluKernel(), new(x))
    return None


def _is_half(node: Any, x: fx.Node, half: int) -> bool:
    shape = shape_of(x)
    if node.target != "slice" or node.args[0] is not x or not shape or shape[-1] % (2 * TILE):
        return False
    width, others = shape[-1] // 2, len(shape) - 1
    wanted = [[*[0] * others, half * width], [*shape[:-1], (half + 1) * width], [1] * len(shape)]
    return [list(each) for each in node.args[1:]] == wanted
