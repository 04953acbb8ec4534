"""Moves conversions towards the output, through elementwise ops and concat, and cancels those that undo each other.

A conversion is a `permute`, such as NCHW to NHWC, or a `relayout` between row-major and tiles. Its second argument is
called its form here: the order of the axes, or the layout.
"""

from collections.abc import Sequence
from typing import Any

from torch import fx

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.graph.core import CopyOf, rewrite
from tt_sceneseg.graph.inference import ELEMENTWISE, layout_of
from tt_sceneseg.hardware.formats import Tensor

CONVERSIONS = ("permute", "relayout")


def layout(graph: fx.Graph) -> fx.Graph:
    """Returns the graph with its conversions cancelled and moved until nothing more changes.

    That point is always reached, since a conversion only ever moves towards the output or disappears.
    """
    while True:
        cancelled = rewrite(graph, _cancel)
        moved = rewrite(cancelled, _move_past)
        if _wiring(moved) == _wiring(graph):
            return moved
        graph = moved


def _wiring(graph: fx.Graph) -> list[tuple[Any, list[str]]]:
    """Lists each node's op with the names of its inputs, which is all that the two rules can change."""
    return [(node.target, [source.name for source in node.all_input_nodes]) for node in graph.nodes]


def _cancel(ops: Backend, node: Any, copy_of: CopyOf) -> Tensor | None:
    """Merges a conversion with one of its kind just before it, and drops a conversion that changes nothing."""
    conversion = node.target
    if conversion not in CONVERSIONS:
        return None
    source, form = node.args
    follows_its_kind = source.target == conversion
    if follows_its_kind:
        source, earlier_form = source.args
        if conversion == "permute":
            form = [earlier_form[axis] for axis in form]

    if _changes_nothing(conversion, source, form):
        return copy_of(source)
    if follows_its_kind:
        return getattr(ops, conversion)(copy_of(source), form)
    return None


def _changes_nothing(conversion: str, source: fx.Node, form: Any) -> bool:
    if conversion == "relayout":
        return form == layout_of(source)
    return list(form) == sorted(form)


def _move_past(ops: Backend, node: Any, copy_of: CopyOf) -> Tensor | None:
    """Where all inputs of an op have had the same conversion, runs the op first and converts its one output."""
    if node.target not in (*ELEMENTWISE, "concat"):
        return None
    sources = node.all_input_nodes
    if not _can_move_together(sources):
        return None
    conversion = sources[0].target
    form = sources[0].args[1]

    unconverted = fx.node.map_arg((node.args, node.kwargs), lambda source: source.args[0])
    args, kwargs = copy_of(unconverted)
    if node.target == "concat" and conversion == "permute":
        tensors, axis = args
        args = (tensors, remapped_axis(form, axis))
    result = getattr(ops, node.target)(*args, **kwargs)
    return getattr(ops, conversion)(result, form)


def _can_move_together(nodes: Sequence[Any]) -> bool:
    """Says whether these nodes are the same conversion, from the same layout, and have only one user each."""
    if any(node.target not in CONVERSIONS for node in nodes):
        return False
    # A conversion with another user would have to stay as well, and nothing would be saved.
    if any(len(node.users) > 1 for node in nodes):
        return False
    distinct_conversions = set()
    for node in nodes:
        source, form = node.args
        distinct_conversions.add((node.target, tuple(form), layout_of(source)))
    return len(distinct_conversions) == 1


def remapped_axis(order: list[int], axis: int) -> int:
    """Returns where an axis of the permuted tensor was before the permute."""
    return order[axis]
