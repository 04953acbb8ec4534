"""Reads what a call really launches from ttnn's graph capture.

The capture is a list of nodes, and much of what we need is only in the text that ttnn prints for its C++ objects. So
this module depends on ttnn's release. Most ops do not print their activation there, so that is read from the arguments
of the Python call, which ttnn records beside the capture.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import ttnn

from tt_sceneseg.backends.captures import FUSED_OP, Call, Capture, Launch
from tt_sceneseg.cost import activations
from tt_sceneseg.cost.work import KIND_OF_OP, PRODUCT_KINDS, UNARY_OPS, Operand, Work, short_name, stock_work
from tt_sceneseg.hardware.formats import Tensor

Node = dict[str, Any]
TensorParams = dict[str, Any]  # the "params" of a tensor's node

# The backend's name for each of ttnn's functions, where the two differ.
OPS = {
    "generic_op": "fused",
    "layer_norm": "row_norm",
    "mean": "mean_of_rows",
    "moreh_group_norm": "group_norm",
    "to_layout": "relayout",
    "to_memory_config": "move",
    "typecast": "cast",
    "unary_chain": "activate",
}
CORE_RANGE = re.compile(r"\[\D*(\d+)\D+(\d+)\D+(\d+)\D+(\d+)\D*?\]")  # its left, top, right and bottom
FIDELITY = re.compile(r"math_fidelity=(\w+)")
MEMORY_WORD = re.compile(r"(?:TensorMemoryLayout|BufferType)::(\w+)")
CONV = re.compile(
    r"Conv2dParams\(SlidingWindowConfig\([^{]*\{.*?\}, \{(?P<height>\d+), (?P<width>\d+)\}.*?PaddingMode::\w+\), "
    r"(?P<out>\d+), (?P<groups>\d+),.*DataType::\w+, array\(\d+, \d+, \d+, (?P<channels>\d+)\)"
)


class _Launched(NamedTuple):
    """The nodes at which a launch starts and ends, and the cores on which it has circular buffers."""

    start: Node
    end: Node
    cores: set[tuple[int, int]]

    @property
    def op(self) -> str:
        return short_name(self.start["params"]["name"])


class _Called(NamedTuple):
    """A call of a ttnn function, and what it launched."""

    function: str
    arguments: dict[str, str]  # as Python prints them, by their keyword or their position
    launched: list[_Launched]


def capture(call: Callable[[], Tensor]) -> Capture:
    """Make a call under ttnn's graph capture, and return what it would launch. The call must have run once before.

    Nothing is dispatched or allocated, so this is quick at any size.
    """
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NO_DISPATCH)
    try:
        call()
    finally:
        nodes = ttnn.graph.end_graph_capture()
    peak_l1_bytes = ttnn.graph.extract_resource_usage_per_core(nodes).peak_total
    calls = [
        Call(OPS.get(called.function, called.function), [_launch(nodes, one, called) for one in called.launched])
        for called in _calls(nodes)
        if called.launched
    ]
    return Capture(calls, peak_l1_bytes)


def _python_arguments() -> dict[str, deque[dict[str, str]]]:
    """Return the arguments of the last capture's Python calls: by the name of the function, and in their order."""
    by_name: dict[str, deque[dict[str, str]]] = defaultdict(deque)
    for record in ttnn.graph._python_io_data:
        by_name[record["name"]].append(record["arguments"])
    return by_name


def _calls(nodes: list[Node]) -> list[_Called]:
    """Group the launches by the call of a ttnn function that made them. A launch is a function named `...Operation`."""
    python_arguments = _python_arguments()
    calls: list[_Called] = []
    open_functions: list[Node] = []
    cores: set[tuple[int, int]] = set()  # those on which the coming launch has circular buffers
    for node in nodes:
        node_type = node["node_type"]
        if node_type == "function_start":
            name = node["params"]["name"]
            # Some of ttnn's functions, concat for one, record a start and no end. So depth alone will not do.
            if name.startswith("ttnn.") or not open_functions:
                open_functions.clear()
                arguments = python_arguments[name].popleft() if python_arguments[name] else {}
                calls.append(_Called(name.removeprefix("ttnn."), arguments, launched=[]))
            open_functions.append(node)
        elif node_type == "circular_buffer_allocate":
            cores |= _cores_in(node["params"]["core_range_set"])
        elif node_type == "function_end" and open_functions:
            start = open_functions.pop()
            if start["params"]["name"].endswith("Operation"):
                calls[-1].launched.append(_Launched(start, node, cores))
                cores = set()
    return calls


def _cores_in(core_range_set: str) -> set[tuple[int, int]]:
    """Return the x and y of each core in a printed set of core ranges."""
    cores: set[tuple[int, int]] = set()
    for corners in CORE_RANGE.findall(core_range_set):
        left, top, right, bottom = map(int, corners)
        cores.update(product(range(left, right + 1), range(top, bottom + 1)))
    return cores


def _launch(nodes: list[Node], launched: _Launched, called: _Called) -> Launch:
    """Describe one of a call's launches."""
    start, end, cores = launched
    name = start["params"]["name"]
    inputs = _tensors(nodes, start["input_tensors"])
    outputs = _tensors(nodes, end["connections"])
    is_in_l1 = bool(outputs) and "L1" in outputs[-1]["memory_config"].upper()
    work = None
    if FUSED_OP not in name:
        work = _work(name, " ".join(start["arguments"]), inputs, outputs, len(cores), _functions(launched, called))
    return Launch(name, memory="l1" if is_in_l1 else "dram", rows=frozenset(y for _x, y in cores), work=work)


def _functions(launched: _Launched, called: _Called) -> list[str]:
    """Return the activations that a launch applies, as far as its call's arguments tell.

    Where ttnn cannot fuse an activation into a product, it launches a unary op for it.
    """
    given = activations.given_to(called.arguments)
    if launched.op in UNARY_OPS:
        return given or activations.of_unary_call(called.function, called.arguments)
    is_fused = not any(other.op in UNARY_OPS for other in called.launched)
    return given if is_fused and KIND_OF_OP.get(launched.op) in PRODUCT_KINDS else []


def _tensors(nodes: list[Node], indices: list[int]) -> list[TensorParams]:
    return [nodes[index]["params"] for index in indices if nodes[index]["node_type"] == "tensor"]


def _work(
    name: str, arguments: str, inputs: list[TensorParams], outputs: list[TensorParams], cores: int, functions: list[str]
) -> Work:
    """Count the work of a stock launch, from its tensors and the text of its arguments."""
    # An output that the caller brings is listed as an input too. Only the first input is read even if it is written.
    written_ids = {tensor["tensor_id"] for tensor in outputs}
    really_read = inputs[:1] + [tensor for tensor in inputs[1:] if tensor["tensor_id"] not in written_ids]
    read = [_operand(tensor) for tensor in really_read]
    written = [_operand(tensor) for tensor in outputs]
    fidelity = FIDELITY.search(arguments)
    work = stock_work(name, read, written, fidelity[1] if fidelity else None, max(cores, 1), arguments, functions)

    conv = CONV.search(arguments)
    if not conv:
        return work
    # The shapes of a convolution's tensors do not tell its taps and groups, but its arguments do.
    pixels = math.prod(written[0].shape[:-1])
    taps = int(conv["height"]) * int(conv["width"])
    dense_macs = pixels * int(conv["out"]) * taps * int(conv["channels"])
    return replace(work, useful_macs=dense_macs // int(conv["groups"]))


def _operand(tensor: TensorParams) -> Operand:
    return Operand(
        shape=tuple(int(size) for size in re.findall(r"\d+", tensor["shape"])),
        dtype=tensor["dtype"].partition("::")[2],
        tiled="TILE" in tensor["layout"],
        memory="_".join(MEMORY_WORD.findall(tensor["memory_config"])),
    )
