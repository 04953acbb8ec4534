"""Traces on the `cpu` backend. torch's `make_fx` would do, but it takes longer than all of a small case's checks."""

import operator
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_structure, tree_unflatten
from torch.utils.weak import WeakIdKeyDictionary

from tt_sceneseg.backends.traces import Timing

_BESIDE_THE_HOST = ThreadPoolExecutor(1)  # it stands for the device; its thread starts at its first use


class TorchTrace:
    """A `Trace` that is a graph of torch's own ops, over the very tensors that the calls read.

    As on a device, none of the calls' Python runs again in a replay.
    """

    def __init__(self, call: Callable[[], Tensor], calls: int) -> None:
        recorder = _Recorder()
        with recorder:
            self.outputs = [call() for _ in range(calls)]
        recorder.graph.output([recorder.node_of(output) for output in tree_leaves(self.outputs)])
        self._run_graph = fx.GraphModule({}, recorder.graph).forward
        self._inputs = recorder.inputs

    def replay(self) -> None:
        new_values = self._run_graph(*self._inputs)
        for output, value in zip(tree_leaves(self.outputs), new_values, strict=True):
            output.copy_(value)

    def start(self) -> Callable[[], None]:
        return _BESIDE_THE_HOST.submit(self.replay).result

    def time(self) -> Timing:
        """The outputs come with the time. To copy them would push the next replay's data out of the host's caches."""
        start = time.perf_counter_ns()
        new_values = self._run_graph(*self._inputs)
        call_ns = (time.perf_counter_ns() - start) / len(self.outputs)
        return Timing(ticks=call_ns, host_ns=call_ns, outputs=tree_unflatten(new_values, tree_structure(self.outputs)))

    def release(self) -> None:
        del self._run_graph
        del self._inputs


class _Recorder(TorchDispatchMode):
    """While it is active, each of torch's ops runs as usual and is also added to a graph."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self.inputs: list[Tensor] = []  # the tensors that no recorded op made
        self._node_by_tensor = WeakIdKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op imports torch's compiler

    def node_of(self, value: Any) -> Any:
        """Return the node that gives a tensor. An unknown tensor becomes an input, and any other value stays as is."""
        if not isinstance(value, Tensor):
            return value
        if value not in self._node_by_tensor:
            self._node_by_tensor[value] = self.graph.placeholder(f"input{len(self.inputs)}")
            self.inputs.append(value)
        return self._node_by_tensor[value]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is torch.ops.aten.lift_fresh.default:  # a literal, which each replay must find as it first was
            op = torch.ops.aten.lift_fresh_copy.default
        recorded: Any = fx.node.map_aggregate((args, kwargs), self.node_of)
        node_args, node_kwargs = recorded
        node = self.graph.call_function(op, node_args, node_kwargs)
        result = op(*args, **kwargs)
        self._note_result(result, node)
        return result

    def _note_result(self, result: Any, node: fx.Node) -> None:
        """Remember which node gives each tensor of an op's result."""
        if isinstance(result, Tensor):
            self._node_by_tensor[result] = node
        elif isinstance(result, list | tuple):
            for index, item in enumerate(result):
                if isinstance(item, Tensor):
                    self._node_by_tensor[item] = self.graph.call_function(operator.getitem, (node, index))
