"""A torch.fx graph whose nodes are calls of the backend's ops: recording one, running one, and rewriting one.

A node's `meta` may hold its `block`, and the `part` of the grid and the `memory` that `Backend.placed` takes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from torch import fx

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import Layout, Memory, Tensor

ELEMENTWISE = ("add", "subtract", "multiply", "activate")
Rewrite = Callable[[fx.Graph], fx.Graph]
Rule = Callable[[Any, fx.Node, Callable[[Any], Any]], Tensor | None]
_block: ContextVar[str | None] = ContextVar("block", default=None)


@contextmanager
def block(name: str) -> Iterator[None]:
    """Name the ops that are recorded inside, for a phase plan. Outside `record` it does nothing."""
    token = _block.set(name)
    try:
        yield
    finally:
        _block.reset(token)


class Value(fx.Proxy):
    @property
    def shape(self) -> tuple[int, ...] | None:
        return shape_of(self.node)


class Recorder(fx.proxy.GraphAppendingTracer):
    """A backend whose ops add nodes to a graph."""

    def __init__(self, graph: fx.Graph, **meta: Any) -> None:
        super().__init__(graph)
        self.meta = meta

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op.startswith("_") or not hasattr(Backend, op):
            raise AttributeError(op)
        return partial(self._add, op)

    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "Recorder":
        return Recorder(self.graph, **self.meta | {"part": cores, "memory": memory})

    def _add(self, op: str, *args: Any, **kwargs: Any) -> Value:
        args, kwargs = fx.node.map_aggregate(
            (args, kwargs), lambda each: each.node if isinstance(each, Value) else each
        )
        node = self.graph.call_method(op, args, kwargs)
        node.meta = {"block": _block.get()} | self.meta
        return _value(node)


def _value(node: fx.Node) -> Any:
    return Value(node, Recorder(node.graph))


def record(function: Callable[..., Tensor], *inputs: tuple[Sequence[int], Layout]) -> fx.Graph:
    """The graph of a function of tensors, each given as its shape and layout."""
    graph = fx.Graph()
    nodes = [graph.placeholder(f"input{index}") for index in range(len(inputs))]
    for node, (shape, layout) in zip(nodes, inputs, strict=True):
        node.meta = {"shape": tuple(shape), "layout": layout}
    graph.output(function(*map(_value, nodes)).node)
    return graph


def run(graph: fx.Graph, *tensors: Tensor) -> Tensor:
    """On the backend of the tensors. Each value is freed after its last use."""
    backend = backend_of(tensors[0])
    values = dict(zip(graph.find_nodes(op="placeholder"), tensors, strict=True))
    last_user = {source: node for node in graph.nodes for source in node.all_input_nodes}
    for node in ops_of(graph):
        ops = backend.placed(node.meta.get("part"), node.meta.get("memory", "dram"))
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = getattr(ops, str(node.target))(*args, **kwargs)
        del args, kwargs
        for source in node.all_input_nodes:
            if last_user[source] is node:
                del values[source]
    return values[result_of(graph)]


def rewrite(graph: fx.Graph, rule: Rule) -> fx.Graph:
    """A copy in which `rule(ops, node, new)` may stand in for each op. `new` gives the copy's value for an old node."""
    copy = fx.Graph()
    nodes: dict[fx.Node, fx.Node] = {}

    def new(argument: Any) -> Any:
        return fx.node.map_arg(argument, lambda node: _value(nodes[node]))

    for node in graph.nodes:
        replaced = rule(Recorder(copy, **node.meta), node, new) if node.op == "call_method" else None
        nodes[node] = copy.node_copy(node, nodes.__getitem__) if replaced is None else replaced.node
    for node in reversed(ops_of(copy)):
        if not node.users:
            copy.erase_node(node)
    return copy


def ops_of(graph: fx.Graph) -> list[fx.Node]:
    return [node for node in graph.nodes if node.op == "call_method"]


def result_of(graph: fx.Graph) -> fx.Node:
    return graph.find_nodes(op="output")[0].args[0]


def op_counts(graph: fx.Graph) -> Counter[str]:
    return Counter(str(node.target) for node in ops_of(graph) if node.target != "constant")


def layout_of(node: Any) -> Layout:
    while node.op != "placeholder":
        if node.target == "relayout":
            return node.args[1]
        if node.target in ("linear", "fused"):
            return "tile"
        if node.target in ("constant", "conv2d"):
            return node.args[0].layout if node.target == "constant" else node.args[1].output_layout
        node = node.all_input_nodes[0]
    return node.meta["layout"]


def shape_of(node: Any) -> tuple[int, ...] | None:
    """None where it cannot be told from the graph. A rewrite that needs it then leaves the graph alone."""
    if node.op == "placeholder":
        return node.meta["shape"]
    if node.target == "constant":
        return node.args[0].array.shape
    if node.target == "reshape":
        return None if -1 in node.args[1] else tuple(node.args[1])
    shapes = [shape_of(source) for source in node.all_input_nodes]
    if node.target == "linear" and shapes[0] and shapes[1]:
        return (*shapes[0][:-1], shapes[1][-1])
    return shapes[0] if node.target in (*ELEMENTWISE, "cast", "move", "relayout") and len(set(shapes)) == 1 else None
