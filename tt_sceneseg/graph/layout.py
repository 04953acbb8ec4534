"""Conversions move down through elementwise ops and concat, and inverse pairs cancel.

A conversion is a `permute`, such as NCHW to NHWC, or a `relayout` between row-major and tiles.
"""

from collections.abc import Callable
from typing import Any

from torch import fx

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.graph.core import ELEMENTWISE, layout_of, rewrite
from tt_sceneseg.hardware.formats import Tensor

CONVERSIONS = ("permute", "relayout")


def layout(graph: fx.Graph) -> fx.Graph:
    """Conversions only ever move towards the output or disappear, so the passes come to an end."""
    while True:
        before, graph = graph, rewrite(rewrite(graph, _cancel), _sink)
        if _wiring(before) == _wiring(graph):
            return graph


def _wiring(graph: fx.Graph) -> list[tuple[Any, list[str]]]:
    return [(node.target, [source.name for source in node.all_input_nodes]) for node in graph.nodes]


def _cancel(ops: Backend, node: Any, new: Callable[[Any], Any]) -> Tensor | None:
    if node.target not in CONVERSIONS:
        return None
    source, wanted = node.args
    if merges := source.target == node.target:
        source, wanted = (
            source.args[0],
            [source.args[1][axis] for axis in wanted] if node.target == "permute" else wanted,
        )
    if wanted == layout_of(source) if node.target == "relayout" else list(wanted) == sorted(wanted):
        return new(source)
    return getattr(ops, node.target)(new(source), wanted) if merges else None


def _sink(ops: Backend, node: Any, new: Callable[[Any], Any]) -> Tensor | None:
    if node.target not in (*ELEMENTWISE, "concat"):
        return None
    sources = node.all_input_nodes
    # One with another consumer would have to stay as well, and nothing would be saved.
    if any(source.target not in CONVERSIONS or len(source.users) > 1 for source in sources):
        return None
    if len({(source.target, tuple(source.args[1]), layout_of(source.args[0])) for source in sources}) > 1:
        return None
    conversion, wanted = sources[0].target, sources[0].args[1]
    args, kwargs = new(fx.node.map_arg((node.args, node.kwargs), lambda source: source.args[0]))
    if node.target == "concat" and conversion == "permute":
        args = (args[0], remapped_axis(wanted, args[1]))
    return getattr(ops, conversion)(getattr(ops, node.target)(*args, **kwargs), wanted)


def remapped_axis(order: list[int], axis: int) -> int:
    """Where an axis of the permuted tensor was before."""
    return order[axis]
