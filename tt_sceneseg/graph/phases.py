"""Run a graph's blocks in phases, each on its place, with a policy for the tensors that pass between phases."""

from collections import defaultdict
from typing import Literal, NamedTuple

from torch import fx

from tt_sceneseg.graph.core import ops_of, result_of
from tt_sceneseg.graph.phasing import Phasing, Slot, slots
from tt_sceneseg.system.errors import InputError

Liveness = Literal[
    "on_chip", "off_chip_after_forward", "off_chip_after_forward_no_overlap", "off_chip_after_each_phase"
]


class Policy(NamedTuple):
    stride: int  # from one computing phase to the next; those between are for transfers
    tail: int  # phases after the last stage, where training would turn round; here they compute nothing


POLICIES: dict[Liveness, Policy] = {
    "on_chip": Policy(1, 0),
    "off_chip_after_forward": Policy(1, 3),
    "off_chip_after_forward_no_overlap": Policy(2, 3),
    "off_chip_after_each_phase": Policy(4, 3),
}


def phases(graph: fx.Graph, plan: Phasing | None = None, policy: Liveness = "on_chip") -> fx.Graph:
    """Each op of the new graph has `phase`, `stage` and `part` in its meta, and the output node the count of `phases`.

    Tensors inside a phase stay where the model puts them, and weights in DRAM.
    """
    if policy not in POLICIES:
        raise InputError(f"unknown liveness policy {policy!r}; there are {', '.join(POLICIES)}")
    (stride, tail), result = POLICIES[policy], result_of(graph)
    slot = _slots_of_ops(graph, plan)
    places, last = 1 + max(each.place for each in slot.values()), max(each.order for each in slot.values())
    copy = fx.Graph()
    nodes = {node: copy.node_copy(node) for node in graph.nodes if node not in slot and node.op != "output"}
    by_order = defaultdict(list)
    for node, its in slot.items():
        by_order[its.order].append(node)

    def move(node: fx.Node, memory: str, phase: int) -> None:
        nodes[node] = copy.call_method("move", (nodes[node], memory))
        nodes[node].meta = {"phase": phase, "memory": memory}

    off_chip = set(graph.find_nodes(op="placeholder"))
    for order in sorted(by_order):
        phase = order * stride
        for source in dict.fromkeys(source for node in by_order[order] for source in node.all_input_nodes):
            if source in off_chip:
                move(source, "l1", max(phase - (stride > 1), 0))
                off_chip.remove(source)
        for node in by_order[order]:
            nodes[node] = copy.node_copy(node, nodes.__getitem__)
            nodes[node].meta |= {
                "phase": phase,
                "stage": slot[node].stage,
                "part": (slot[node].place, places) if places > 1 else None,
            }
            if node is result or _needed_after(order, node, slot):
                nodes[node].meta["memory"] = "l1"
        if policy == "off_chip_after_each_phase":
            for node in [node for node in nodes if node not in off_chip and _needed_after(order, node, slot)]:
                if node.target != "constant":
                    move(node, "dram", phase + 1)
                    off_chip.add(node)
    if policy != "on_chip":
        move(result, "dram", last * stride)  # the last stage hands it over, so that the phases after it stay empty
    copy.output(nodes[result]).meta["phases"] = last * stride + 1 + tail
    return copy


def _needed_after(order: int, node: fx.Node, slot: dict[fx.Node, Slot]) -> bool:
    return any(user in slot and slot[user].order > order for user in node.users)


def _slots_of_ops(graph: fx.Graph, plan: Phasing | None) -> dict[fx.Node, Slot]:
    """An op outside every marked block belongs to the block before it, or to an automatic first one."""
    names, name = {}, "block0"
    for node in ops_of(graph):
        if node.target != "constant":
            name = names[node] = node.meta.get("block") or name
    by_block = slots(plan, list(dict.fromkeys(names.values())))
    slot = {node: by_block[name] for node, name in names.items()}
    for node, its in slot.items():
        for source in node.all_input_nodes:
            if source in slot and slot[source].order > its.order:
                raise InputError(
                    f"{its.phase} needs the later {slot[source].phase}: {names[node]!r} reads {names[source]!r}"
                )
    return slot
