"""What a call really launches, read from ttnn's graph capture."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import ttnn

from tt_sceneseg.backends.base import FUSED_OP, Call, Capture, Launch
from tt_sceneseg.cost.work import Operand, Work, stock_work
from tt_sceneseg.hardware.formats import Tensor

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
CONV = re.compile(
    r"Conv2dParams\(SlidingWindowConfig\([^{]*\{.*?\}, \{(?P<height>\d+), (?P<width>\d+)\}.*?PaddingMode::\w+\), "
    r"(?P<out>\d+), (?P<groups>\d+),.*DataType::\w+, array\(\d+, \d+, \d+, (?P<channels>\d+)\)"
)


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
    stack: list[dict[str, Any]] = []
    cores: set[tuple[int, int]] = set()
    for node in nodes:
        if node["node_type"] == "function_start":
            name = node["params"]["name"]
            # Some of ttnn's functions, concat for one, record a start and no end. So depth alone will not do.
            if name.startswith("ttnn.") or not stack:
                stack.clear()
                calls.append(Call(OPS.get(name.removeprefix("ttnn."), name.removeprefix("ttnn.")), []))
            stack.append(node)
        elif node["node_type"] == "circular_buffer_allocate":
            for ends in re.findall(r"\[\D*(\d+)\D+(\d+)\D+(\d+)\D+(\d+)\D*?\]", node["params"]["core_range_set"]):
                left, top, right, bottom = map(int, ends)
                cores.update(product(range(left, right + 1), range(top, bottom + 1)))
        elif (
            node["node_type"] == "function_end"
            and stack
            and (start := stack.pop())["params"]["name"].endswith("Operation")
        ):
            inputs, outputs = (
                [nodes[index]["params"] for index in indices if nodes[index]["node_type"] == "tensor"]
                for indices in (start["input_tensors"], node["connections"])
            )
            name, in_l1 = start["params"]["name"], bool(outputs) and "L1" in outputs[-1]["memory_config"].upper()
            work = None if FUSED_OP in name else _work(name, " ".join(start["arguments"]), inputs, outputs, len(cores))
            calls[-1].launches.append(Launch(name, "l1" if in_l1 else "dram", frozenset(y for _, y in cores), work))
            cores.clear()
    return calls


def _work(name: str, arguments: str, inputs: list[Any], outputs: list[Any], cores: int) -> Work:
    fidelity = re.search(r"math_fidelity=(\w+)", arguments)
    written = {each["tensor_id"] for each in outputs}  # an output that the caller brings is listed as an input too
    read = [each for index, each in enumerate(inputs) if not index or each["tensor_id"] not in written]
    operands = [[_operand(each) for each in side] for side in (read, outputs)]
    work = stock_work(name, operands[0], operands[1], fidelity and fidelity[1], max(cores, 1))
    if conv := CONV.search(arguments):
        taps, groups, channels = int(conv["height"]) * int(conv["width"]), int(conv["groups"]), int(conv["channels"])
        work = replace(
            work, useful_macs=math.prod(operands[1][0].shape[:-1]) * int(conv["out"]) * taps * channels // groups
        )
    return work


def _operand(tensor: dict[str, Any]) -> Operand:
    shape = tuple(map(int, re.findall(r"\d+", tensor["shape"])))
    memory = "_".join(re.findall(r"(?:TensorMemoryLayout|BufferType)::(\w+)", tensor["memory_config"]))
    return Operand(shape, tensor["dtype"].partition("::")[2], "TILE" in tensor["layout"], memory)
