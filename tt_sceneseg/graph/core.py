"""Records, runs and rewrites a torch.fx graph whose nodes are calls of the backend's ops.

A node's `meta` may hold the name of its `block`, and the `part` of the grid and the `memory` that `Backend.placed`
takes. An input's holds its `shape` and `layout`.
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
from tt_sceneseg.graph.inference import shape_of
from tt_sceneseg.hardware.formats import Layout, Memory, Tensor

# Makes a new graph from a graph, which it leaves as it was.
Rewrite = Callable[[fx.Graph], fx.Graph]
# Takes a node of the old graph, or arguments that hold such nodes, and gives the same with the new graph's values.
CopyOf = Callable[[Any], Any]
# Takes the ops that record into the new graph, an old node, and a CopyOf. Returns what stands for the node, or None.
Rule = Callable[[Any, fx.Node, CopyOf], Tensor | None]

_current_block: ContextVar[str | None] = ContextVar("block", default=None)


@contextmanager
def block(name: str) -> Iterator[None]:
    """Names the ops that are recorded inside it, so that a phasing can place them. Outside `record` it does nothing."""
    token = _current_block.set(name)
    try:
        yield
    finally:
        _current_block.reset(token)


class Value(fx.Proxy):
    """Stands for a tensor while a graph is being recorded."""

    @property
    def shape(self) -> tuple[int, ...] | None:
        return shape_of(self.node)


class Recorder(fx.proxy.GraphAppendingTracer):
    """A backend whose ops compute nothing, and add nodes to a graph. Each node gets the `meta` that is given here."""

    def __init__(self, graph: fx.Graph, **meta: Any) -> None:
        super().__init__(graph)
        self.meta = meta

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op.startswith("_") or not hasattr(Backend, op):
            raise AttributeError(op)
        return partial(self._add_node, op)

    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "Recorder":
        meta = self.meta | {"part": cores, "memory": memory}
        return Recorder(self.graph, **meta)

    def _add_node(self, op: str, *args: Any, **kwargs: Any) -> Value:
        args, kwargs = fx.node.map_aggregate((args, kwargs), _as_node_argument)
        node = self.graph.call_method(op, args, kwargs)
        node.meta = {"block": _current_block.get()} | self.meta
        return _value_of(node)


def _as_node_argument(argument: Any) -> Any:
    return argument.node if isinstance(argument, Value) else argument


def _value_of(node: fx.Node) -> Any:
    return Value(node, Recorder(node.graph))


def record(function: Callable[..., Tensor], *inputs: tuple[Sequence[int], Layout]) -> fx.Graph:
    """Returns the graph of a function of tensors. Each input is given as its shape and its layout."""
    graph = fx.Graph()
    arguments = []
    for index, (shape, layout) in enumerate(inputs):
        node = graph.placeholder(f"input{index}")
        node.meta = {"shape": tuple(shape), "layout": layout}
        arguments.append(_value_of(node))
    result = function(*arguments)
    graph.output(result.node)
    return graph


def run(graph: fx.Graph, *tensors: Tensor) -> Tensor:
    """Runs the graph on the backend of the tensors. Each value is freed after its last use."""
    backend = backend_of(tensors[0])
    values = dict(zip(inputs_of(graph), tensors, strict=True))
    last_user = {source: node for node in graph.nodes for source in node.all_input_nodes}
    for node in ops_of(graph):
        values[node] = _run_op(backend, node, values)
        for source in node.all_input_nodes:
            if last_user[source] is node:
                del values[source]
    return values[result_of(graph)]


def _run_op(backend: Backend, node: fx.Node, values: dict[fx.Node, Tensor]) -> Tensor:
    """Runs one op on the cores and into the memory that its node asks for."""
    ops = backend.placed(node.meta.get("part"), node.meta.get("memory", "dram"))
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    op = getattr(ops, str(node.target))
    return op(*args, **kwargs)


def rewrite(graph: fx.Graph, rule: Rule) -> fx.Graph:
    """Returns a copy of the graph in which the rule may have replaced each op. Ops that nothing uses are left out."""
    new_graph = fx.Graph()
    new_nodes: dict[fx.Node, fx.Node] = {}

    def copy_of(argument: Any) -> Any:
        return fx.node.map_arg(argument, lambda node: _value_of(new_nodes[node]))

    for node in graph.nodes:
        replacement = None
        if _is_op(node):
            replacement = rule(Recorder(new_graph, **node.meta), node, copy_of)
        if replacement is None:
            new_nodes[node] = new_graph.node_copy(node, new_nodes.__getitem__)
        else:
            new_nodes[node] = replacement.node

    # From the end, since erasing an op can leave its inputs unused.
    for node in reversed(ops_of(new_graph)):
        if not node.users:
            new_graph.erase_node(node)
    return new_graph


def _is_op(node: fx.Node) -> bool:
    return node.op == "call_method"


def inputs_of(graph: fx.Graph) -> list[fx.Node]:
    return graph.find_nodes(op="placeholder")


def ops_of(graph: fx.Graph) -> list[fx.Node]:
    """Returns the nodes that call an op of the backend, in the order in which they run."""
    return [node for node in graph.nodes if _is_op(node)]


def result_of(graph: fx.Graph) -> fx.Node:
    """Returns the node whose tensor the graph returns."""
    (output,) = graph.find_nodes(op="output")
    return output.args[0]


def op_counts(graph: fx.Graph) -> Counter[str]:
    """Counts the graph's ops by name. Constants launch nothing, and do not count."""
    return Counter(str(node.target) for node in ops_of(graph) if node.target != "constant")
