"""Rewrites a graph to run its blocks in phases, each on its place, with a policy for the tensors between phases.

Two numbers are given to a phase. Its `order` counts only the phases that compute. Its number, which is `phase` in a
node's meta, also counts those that the policy puts between them for transfers.
"""

from collections import defaultdict
from typing import Literal, NamedTuple

from torch import fx

from tt_sceneseg.graph.core import inputs_of, ops_of, result_of
from tt_sceneseg.graph.phasing import Phasing, Placement, place_blocks
from tt_sceneseg.hardware.formats import Memory
from tt_sceneseg.system.errors import InputError

Liveness = Literal[
    "on_chip", "off_chip_after_forward", "off_chip_after_forward_no_overlap", "off_chip_after_each_phase"
]
FIRST_BLOCK = "block0"  # has the ops that come before every marked block


class Policy(NamedTuple):
    """Where the tensors that pass between phases are kept, and which phases move them."""

    stride: int  # from one computing phase to the next; those between are for transfers
    tail: int  # phases after the last stage, where training would turn round; here they compute nothing
    stores_result: bool = False  # The graph's result goes to DRAM.
    stores_after_each_phase: bool = False  # So does every tensor that a later phase needs.


POLICIES: dict[Liveness, Policy] = {
    "on_chip": Policy(stride=1, tail=0),
    "off_chip_after_forward": Policy(stride=1, tail=3, stores_result=True),
    "off_chip_after_forward_no_overlap": Policy(stride=2, tail=3, stores_result=True),
    "off_chip_after_each_phase": Policy(stride=4, tail=3, stores_result=True, stores_after_each_phase=True),
}


def phases(graph: fx.Graph, phasing: Phasing | None = None, policy: Liveness = "on_chip") -> fx.Graph:
    """Returns the graph with its ops in the order of their phases, and with the transfers that the policy asks for.

    Each op of the new graph has `phase`, `stage` and `part` in its meta, and the output node has the count of `phases`.
    Tensors inside a phase stay where the model puts them, and weights stay in DRAM.
    """
    if policy not in POLICIES:
        raise InputError(f"unknown liveness policy {policy!r}; there are {', '.join(POLICIES)}")
    return _PhasedCopy(graph, _place_ops(graph, phasing), POLICIES[policy]).build()


def _place_ops(graph: fx.Graph, phasing: Phasing | None) -> dict[fx.Node, Placement]:
    """Returns the placement of each op but the constants. Raises InputError if a phase needs a later one."""
    block_of = _blocks_of_ops(graph)
    block_names = list(dict.fromkeys(block_of.values()))
    block_placements = place_blocks(phasing, block_names)
    placements = {node: block_placements[name] for node, name in block_of.items()}
    for node, placement in placements.items():
        for source in node.all_input_nodes:
            if source in placements and placements[source].order > placement.order:
                raise InputError(
                    f"{placement.phase_name} needs the later {placements[source].phase_name}: "
                    f"{block_of[node]!r} reads {block_of[source]!r}"
                )
    return placements


def _blocks_of_ops(graph: fx.Graph) -> dict[fx.Node, str]:
    """Names the block of each op but the constants. An op outside every marked block belongs to the block before it."""
    block_of = {}
    name = FIRST_BLOCK
    for node in ops_of(graph):
        if node.target == "constant":
            continue
        name = node.meta.get("block") or name
        block_of[node] = name
    return block_of


class _PhasedCopy:
    """Copies a graph phase by phase, and keeps track of which tensors are in DRAM."""

    def __init__(self, graph: fx.Graph, placements: dict[fx.Node, Placement], policy: Policy) -> None:
        self._original = graph
        self._placements = placements
        self._policy = policy
        self._result = result_of(graph)
        self._place_count = 1 + max(placement.place for placement in placements.values())
        self._copy = fx.Graph()
        self._holder_of: dict[fx.Node, fx.Node] = {}  # for an original node, the new one that has its tensor by now
        self._off_chip = set(inputs_of(graph))  # original nodes whose tensors must be loaded before they are used

    def build(self) -> fx.Graph:
        """Returns the new graph. It can be called only once."""
        self._copy_inputs_and_constants()
        ops_by_order = defaultdict(list)
        for node, placement in self._placements.items():
            ops_by_order[placement.order].append(node)

        for order in sorted(ops_by_order):
            phase = order * self._policy.stride
            self._load_inputs(ops_by_order[order], phase)
            for node in ops_by_order[order]:
                self._copy_op(node, phase)
            if self._policy.stores_after_each_phase:
                self._store_for_later(order, phase + 1)

        last_phase = max(ops_by_order) * self._policy.stride
        if self._policy.stores_result:
            # The last stage hands it over, so that the phases after it stay empty.
            self._move(self._result, "dram", last_phase)
        output = self._copy.output(self._holder_of[self._result])
        output.meta["phases"] = last_phase + 1 + self._policy.tail
        return self._copy

    def _copy_inputs_and_constants(self) -> None:
        for node in self._original.nodes:
            if node not in self._placements and node.op != "output":
                self._holder_of[node] = self._copy.node_copy(node)

    def _load_inputs(self, ops: list[fx.Node], phase: int) -> None:
        """Brings what these ops read into L1, in the phase before theirs if the policy has one for transfers."""
        has_transfer_phase = self._policy.stride > 1 and phase > 0
        loading_phase = phase - 1 if has_transfer_phase else phase
        for node in ops:
            for source in node.all_input_nodes:
                if source in self._off_chip:
                    self._move(source, "l1", loading_phase)
                    self._off_chip.remove(source)

    def _copy_op(self, node: fx.Node, phase: int) -> None:
        """Adds one op on its place. If its output leaves the phase, that is put into L1."""
        placement = self._placements[node]
        new_node = self._copy.node_copy(node, self._holder_of.__getitem__)
        new_node.meta["phase"] = phase
        new_node.meta["stage"] = placement.stage_name
        new_node.meta["part"] = (placement.place, self._place_count) if self._place_count > 1 else None
        if node is self._result or self._is_needed_after(placement.order, node):
            new_node.meta["memory"] = "l1"
        self._holder_of[node] = new_node

    def _store_for_later(self, order: int, storing_phase: int) -> None:
        """Moves every tensor that is on the chip, and that a later phase needs, to DRAM."""
        for node in list(self._holder_of):
            if node in self._off_chip or node.target == "constant":
                continue
            if self._is_needed_after(order, node):
                self._move(node, "dram", storing_phase)
                self._off_chip.add(node)

    def _is_needed_after(self, order: int, node: fx.Node) -> bool:
        return any(user in self._placements and self._placements[user].order > order for user in node.users)

    def _move(self, node: fx.Node, memory: Memory, phase: int) -> None:
        """Adds a transfer of an original node's tensor. Later ops read the transferred one."""
        transfer = self._copy.call_method("move", (self._holder_of[node], memory))
        transfer.meta = {"phase": phase, "memory": memory}
        self._holder_of[node] = transfer
