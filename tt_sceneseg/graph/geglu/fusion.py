"""Finds GEGLU in a graph, and puts the fused kernel in its place.

GEGLU is the first half of the last axis (the value) times the GELU of the second half (the gate).
"""

from typing import Any

from torch import fx

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.graph.core import CopyOf, rewrite
from tt_sceneseg.graph.geglu.kernel import GegluKernel
from tt_sceneseg.graph.inference import layout_of, shape_of
from tt_sceneseg.hardware.formats import TILE, Tensor

VALUE_HALF = 0
GATE_HALF = 1


def geglu(graph: fx.Graph) -> fx.Graph:
    """Returns the graph with each GEGLU fused, where its input is tiled and each half is whole tiles wide."""
    return rewrite(graph, _fuse)


def _fuse(ops: Backend, node: fx.Node, copy_of: CopyOf) -> Tensor | None:
    """Replaces the multiplication that ends a GEGLU, whichever way round its factors are."""
    if node.target != "multiply":
        return None
    for value, activated_gate in (node.args, node.args[::-1]):
        x = _input_of_geglu(value, activated_gate)
        if x is not None and layout_of(x) == "tile":
            return ops.fused(GegluKernel(), copy_of(x))
    return None


def _input_of_geglu(value: Any, activated_gate: Any) -> fx.Node | None:
    """Returns the tensor whose GEGLU is the product of these two nodes, if there is one."""
    if value.target != "slice" or activated_gate.target != "activate":
        return None
    gate, activation = activated_gate.args
    if activation != "gelu":
        return None
    x = value.args[0]
    if _is_half(value, x, VALUE_HALF) and _is_half(gate, x, GATE_HALF):
        return x
    return None


def _is_half(node: Any, x: fx.Node, half: int) -> bool:
    """Says whether the node is that half of the last axis of `x`, and is a whole number of tiles wide."""
    if node.target != "slice" or node.args[0] is not x:
        return False
    shape = shape_of(x)
    if not shape or shape[-1] % (2 * TILE) != 0:
        return False
    *leading_sizes, width = shape
    half_width = width // 2
    start = [0] * len(leading_sizes) + [half * half_width]
    stop = [*leading_sizes, (half + 1) * half_width]
    step = [1] * len(shape)
    return [list(bounds) for bounds in node.args[1:]] == [start, stop, step]
