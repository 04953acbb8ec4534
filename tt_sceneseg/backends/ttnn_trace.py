"""Traces on ttnn, timed by the device's own clock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import ttnn

from tt_sceneseg.backends.base import Timing, ticks_of_work
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.program import Buffer, Program


class DeviceTrace:
    def __init__(self, device: Any, call: Callable[[], Tensor], calls: int) -> None:
        self._device = device
        self._id = ttnn.begin_trace_capture(device, cq_id=0)
        try:
            self.outputs = self._record(call, calls)
        finally:
            ttnn.end_trace_capture(device, self._id, cq_id=0)

    def _record(self, call: Callable[[], Tensor], calls: int) -> list[Tensor]:
        return [call() for _ in range(calls)]

    def replay(self) -> None:
        ttnn.execute_trace(self._device, self._id, cq_id=0, blocking=True)

    def time(self) -> Timing:
        raise ValueError("only a trace that was recorded with `clocked` can be timed")

    def release(self) -> None:
        ttnn.release_trace(self._device, self._id)


class Stopwatch:
    """Stamp, stamp, the work, stamp."""

    def __init__(self, device: Any) -> None:
        self._clock = Program(
            writer=source(Path(__file__).with_name("clock.cpp")), buffers={"scratch": Buffer("uint32", 1)}
        )
        self._stamps = ttnn.from_torch(torch.zeros(3, 16, dtype=torch.int32), ttnn.uint32, device=device)
        self._stamp(0)  # nothing may be compiled inside a capture

    def _stamp(self, page: int) -> None:
        self._clock.launch([page], stamps=self._stamps)

    @contextmanager
    def running(self) -> Iterator[None]:
        for page in (0, 0, 1):  # the first program of a trace starts on an idle dispatcher, so it is not typical
            self._stamp(page)
        yield
        self._stamp(2)

    def clocks(self) -> int:
        return ticks_of_work(ttnn.to_torch(self._stamps)[:, :2].tolist())


class ClockedTrace(DeviceTrace):
    def __init__(self, device: Any, call: Callable[[], Tensor], calls: int) -> None:
        self._stopwatch = Stopwatch(device)
        super().__init__(device, call, calls)

    def _record(self, call: Callable[[], Tensor], calls: int) -> list[Tensor]:
        with self._stopwatch.running():
            return super()._record(call, calls)

    def time(self) -> Timing:
        start = time.perf_counter_ns()
        self.replay()
        waited = time.perf_counter_ns() - start
        return Timing(self._stopwatch.clocks() / len(self.outputs), waited / len(self.outputs))
