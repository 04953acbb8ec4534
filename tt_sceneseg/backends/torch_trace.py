"""Traces on the `cpu` backend. torch's `make_fx` would do, but it takes longer than all of a small case's checks."""

import operator
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from tt_sceneseg.backends.base import Timing


class TorchTrace:
    """The calls as a graph of torch's own ops, over the very tensors that they read. No Python of theirs runs again."""

    def __init__(self, call: Callable[[], Tensor], calls: int) -> None:
        recorder = _Recorder()
        with recorder:
            self.outputs = [call() for _ in range(calls)]
        recorder.graph.output([recorder.node_of(output) for output in tree_leaves(self.outputs)])
        self._run, self._inputs = fx.GraphModule({}, recorder.graph).forward, recorder.inputs

    def replay(self) -> None:
        for output, value in zip(tree_leaves(self.outputs), self._run(*self._inputs), strict=True):
            output.copy_(value)

    def time(self) -> Timing:
        start = time.perf_counter_ns()
        self._run(*self._inputs)
        each = (time.perf_counter_ns() - start) / len(self.outputs)
        return Timing(each, each)

    def release(self) -> None:
        del self._run, self._inputs


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.graph, self._nodes = fx.Graph(), WeakIdKeyDictionary()
        self.inputs: list[Tensor] = []  # the tensors that no recorded op made

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op imports torch's compiler

    def node_of(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if x not in self._nodes:
            self._nodes[x] = self.graph.placeholder(f"input{len(self.inputs)}")
            self.inputs.append(x)
        return self._nodes[x]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is torch.ops.aten.lift_fresh.default:  # a literal, which each replay must find as it first was
            op = torch.ops.aten.lift_fresh_copy.default
        sources: Any = fx.node.map_aggregate((args, kwargs or {}), self.node_of)
        node, result = self.graph.call_function(op, *sources), op(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self._nodes[result] = node
        for index, each in enumerate(result if isinstance(result, list | tuple) else ()):
            if isinstance(each, Tensor):
                self._nodes[each] = self.graph.call_function(operator.getitem, (node, index))
        return result
