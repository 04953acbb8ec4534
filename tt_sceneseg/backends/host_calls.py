"""The backend of a case whose tensors stay on the host, and whose calls are timed with all their Python."""

import time
from collections.abc import Callable

from torch import Tensor

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.backends.traces import Timing


class HostCalls:
    """A `Trace` that records nothing, and makes the calls again each time."""

    def __init__(self, call: Callable[[], Tensor], calls: int, ticks_per_ns: Callable[[], float]) -> None:
        self._call = call
        self._ticks_per_ns = ticks_per_ns
        self.outputs = [call() for _ in range(calls)]

    def replay(self) -> None:
        self.outputs = [self._call() for _ in self.outputs]

    def start(self) -> Callable[[], None]:
        return self.replay

    def time(self) -> Timing:
        start = time.perf_counter_ns()
        outputs = [self._call() for _ in self.outputs]
        call_ns = (time.perf_counter_ns() - start) / len(outputs)
        return Timing(ticks=call_ns * self._ticks_per_ns(), host_ns=call_ns, outputs=outputs)

    def release(self) -> None:
        """There is nothing to free."""


class HostBackend(TorchBackend):
    """torch, whose traces are `HostCalls`. Their times are given in the ticks of the target's clock."""

    def __init__(self, ticks_per_ns: Callable[[], float]) -> None:
        super().__init__()
        self._ticks_per_ns = ticks_per_ns

    def trace(self, call: Callable[[], Tensor], calls: int, clocked: bool = False) -> HostCalls:
        return HostCalls(call, calls, self._ticks_per_ns)
