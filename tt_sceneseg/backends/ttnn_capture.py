"""Reads what a call really launches from ttnn's graph capture.

The capture is a list of nodes, and much of what we need is only in the text that ttnn prints for its C++ objects. So
this module depends on ttnn's release.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import ttnn

from tt_sceneseg.backends.captures import FUSED_OP, Call, Capture, Launch
from tt_sceneseg.cost.work import Operand, Work, stock_work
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
    calls = [ttnn_call for ttnn_call in _calls(nodes) if ttnn_call.launches]
    return Capture(calls, peak_l1_bytes)


def _calls(nodes: list[Node]) -> list[Call]:
    """Group the launches by the call of a ttnn function that made them. A launch is a function named `...Operation`."""
    calls: list[Call] = []
    open_functions: list[Node] = []
    cores: set[tuple[int, int]] = set()  # those on which the coming launch has circular buffers
    for node in nodes:
        node_type = node["node_type"]
        if node_type == "function_start":
            name = node["params"]["name"]
            # Some of ttnn's functions, concat for one, record a start and no end. So depth alone will not do.
            if name.startswith("ttnn.") or not open_functions:
                open_functions.clear()
                function = name.removeprefix("ttnn.")
                calls.append(Call(OPS.get(function, function), launches=[]))
            open_functions.append(node)
        elif node_type == "circular_buffer_allocate":
            cores |= _cores_in(node["params"]["core_range_set"])
        elif node_type == "function_end" and open_functions:
            start = open_functions.pop()
            if start["params"]["name"].endswith("Operation"):
                calls[-1].launches.append(_launch(nodes, start, node, cores))
                cores = set()
    return calls


def _cores_in(core_range_set: str) -> set[tuple[int, int]]:
    """Return the x and y of each core in a printed set of core ranges."""
    cores: set[tuple[int, int]] = set()
    for corners in CORE_RANGE.findall(core_range_set):
        left, top, right, bottom = map(int, corners)
        cores.update(product(range(left, right + 1), range(top, bottom + 1)))
    return cores


def _launch(nodes: list[Node], start: Node, end: Node, cores: set[tuple[int, int]]) -> Launch:
    """Describe the launch that lies between these two nodes."""
    name = start["params"]["name"]
    inputs = _tensors(nodes, start["input_tensors"])
    outputs = _tensors(nodes, end["connections"])
    is_in_l1 = bool(outputs) and "L1" in outputs[-1]["memory_config"].upper()
    work = None
    if FUSED_OP not in name:
        work = _work(name, " ".join(start["arguments"]), inputs, outputs, len(cores))
    return Launch(name, memory="l1" if is_in_l1 else "dram", rows=frozenset(y for _x, y in cores), work=work)


def _tensors(nodes: list[Node], indices: list[int]) -> list[TensorParams]:
    return [nodes[index]["params"] for index in indices if nodes[index]["node_type"] == "tensor"]


def _work(name: str, arguments: str, inputs: list[TensorParams], outputs: list[TensorParams], cores: int) -> Work:
    """Count the work of a stock launch, from its tensors and the text of its arguments."""
    # An output that the caller brings is listed as an input too. Only the first input is read even if it is written.
    written_ids = {tensor["tensor_id"] for tensor in outputs}
    really_read = inputs[:1] + [tensor for tensor in inputs[1:] if tensor["tensor_id"] not in written_ids]
    read = [_operand(tensor) for tensor in really_read]
    written = [_operand(tensor) for tensor in outputs]
    fidelity = FIDELITY.search(arguments)
    work = stock_work(name, read, written, fidelity[1] if fidelity else None, max(cores, 1))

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
