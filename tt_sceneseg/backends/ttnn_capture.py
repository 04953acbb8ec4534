"""What a call really launches, read from ttnn's graph capture."""

import re
from collections.abc import Callable
from typing import Any

import ttnn

from tt_sceneseg.backends.base import Call, Capture, Launch, Tensor

# ttnn's functions under the names of the backend's ops, where the two differ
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


def capture(call: Callable[[], Tensor]) -> Capture:
    """Nothing is dispatched or allocated, so this is quick at any size. The call must have run once before."""
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NO_DISPATCH)
    try:
        call()
    finally:
        nodes = ttnn.graph.end_graph_capture()
    peak = ttnn.graph.extract_resource_usage_per_core(nodes).peak_total
    return Capture([each for each in _calls(nodes) if each.launches], peak)


def _calls(nodes: list[dict[str, Any]]) -> list[Call]:
    calls: list[Call] = []
    stack: list[str] = []
    rows: set[int] = set()
    for node in nodes:
        if node["node_type"] == "function_start":
            name = node["params"]["name"]
            # Some of ttnn's functions, concat for one, record a start and no end. So depth alone will not do.
            if name.startswith("ttnn.") or not stack:
                stack.clear()
                calls.append(Call(OPS.get(name.removeprefix("ttnn."), name.removeprefix("ttnn.")), []))
            stack.append(name)
        elif node["node_type"] == "circular_buffer_allocate":
            for ends in re.findall(r"\[\D*\d+\D+(\d+)\D+\d+\D+(\d+)\D*?\]", node["params"]["core_range_set"]):
                rows.update(range(int(ends[0]), int(ends[1]) + 1))
        elif node["node_type"] == "function_end" and stack and (name := stack.pop()).endswith("Operation"):
            outputs = [nodes[index]["params"] for index in node["connections"] if nodes[index]["node_type"] == "tensor"]
            in_l1 = bool(outputs) and "L1" in outputs[-1]["memory_config"].upper()
            calls[-1].launches.append(Launch(name, "l1" if in_l1 else "dram", frozenset(rows)))
            rows.clear()
    return calls
