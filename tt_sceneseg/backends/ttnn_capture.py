"""What a call really launches, read from ttnn's graph capture."""

from collections.abc import Callable
from typing import Any

import ttnn

from tt_sceneseg.backends.base import Capture, Launch, Memory, Tensor


def capture(call: Callable[[], Tensor]) -> Capture:
    """Nothing is dispatched or allocated, so this is quick at any size. The call must have run once, for its weights."""
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NO_DISPATCH)
    try:
        call()
    finally:
        nodes = ttnn.graph.end_graph_capture()
    return Capture(_launches(nodes), ttnn.graph.extract_peak_L1_memory_usage(nodes))


def _launches(nodes: list[dict[str, Any]]) -> list[Launch]:
    launches, stack = [], []
    for node in nodes:
        if node["node_type"] == "function_start":
            stack.append(node)
        elif node["node_type"] == "function_end" and stack:
            start = stack.pop()
            name = start["params"]["name"]
            if name.endswith("Operation"):
                outermost = (stack or [start])[0]["params"]["name"]
                outputs = [nodes[index] for index in node["connections"] if nodes[index]["node_type"] == "tensor"]
                launches.append(Launch(name, outermost, " ".join(start["arguments"]), _memory(outputs)))
    return launches


def _memory(tensors: list[dict[str, Any]]) -> Memory | None:
    if not tensors:
        return None
    return "l1" if "L1" in tensors[-1]["params"]["memory_config"].upper() else "dram"
