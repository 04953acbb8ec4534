"""Traces on ttnn, timed by the device's own clock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import ttnn

from tt_sceneseg.backends.traces import Timing, ticks_of_work
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.program import Buffer, Program

# The rows of a stopwatch's tensor. Each takes one reading of the clock, in its first two words.
STAMP_ROWS = range(3)
FIRST, BEFORE_WORK, AFTER_WORK = STAMP_ROWS
STAMP_WORDS = 16  # clock.cpp writes a whole row


class DeviceTrace:
    """A `Trace` that ttnn has recorded on the device. It cannot be timed."""

    def __init__(self, device: Any, call: Callable[[], Tensor], calls: int) -> None:
        self._device = device
        self._id = ttnn.begin_trace_capture(device, cq_id=0)
        try:
            self.outputs = self._record(call, calls)
        except BaseException:  # nobody gets this trace, so nobody else could release it
            ttnn.end_trace_capture(device, self._id, cq_id=0)
            self.release()
            raise
        ttnn.end_trace_capture(device, self._id, cq_id=0)

    def _record(self, call: Callable[[], Tensor], calls: int) -> list[Tensor]:
        return [call() for _ in range(calls)]

    def replay(self) -> None:
        ttnn.execute_trace(self._device, self._id, cq_id=0, blocking=True)

    def start(self) -> Callable[[], None]:
        ttnn.execute_trace(self._device, self._id, cq_id=0, blocking=False)
        return lambda: None  # a download waits for all that is queued before it

    def time(self) -> Timing:
        raise ValueError("only a trace that was recorded with `clocked` can be timed")

    def release(self) -> None:
        ttnn.release_trace(self._device, self._id)


class Stopwatch:
    """Times work by the device's clock, with small programs that each store a reading of it.

    Two stamps go before the work and one after it. The gap between the first two is what a stamp itself costs.
    """

    def __init__(self, device: Any) -> None:
        kernel = source(Path(__file__).with_name("clock.cpp"))
        self._clock = Program(writer=kernel, buffers={"scratch": Buffer("uint32", 1)})
        zeros = torch.zeros(len(STAMP_ROWS), STAMP_WORDS, dtype=torch.int32)
        self._stamps = ttnn.from_torch(zeros, ttnn.uint32, device=device)
        self._stamp(FIRST)  # this compiles the program, which must not happen while a trace is being recorded

    def _stamp(self, row: int) -> None:
        self._clock.launch([row], stamps=self._stamps)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Put the stamps around whatever is launched inside."""
        # The first program of a trace starts on an idle dispatcher and is not typical, so its stamp is overwritten.
        self._stamp(FIRST)
        self._stamp(FIRST)
        self._stamp(BEFORE_WORK)
        yield
        self._stamp(AFTER_WORK)

    def clocks(self) -> int:
        """Return the ticks that the work took when it last ran."""
        low_and_high_words = ttnn.to_torch(self._stamps)[:, :2]
        return ticks_of_work(low_and_high_words.tolist())


class ClockedTrace(DeviceTrace):
    """A trace with a stopwatch's stamps recorded around its calls, so that each replay times itself."""

    def __init__(self, device: Any, call: Callable[[], Tensor], calls: int) -> None:
        self._stopwatch = Stopwatch(device)
        super().__init__(device, call, calls)

    def _record(self, call: Callable[[], Tensor], calls: int) -> list[Tensor]:
        with self._stopwatch.running():
            return super()._record(call, calls)

    def time(self) -> Timing:
        start = time.perf_counter_ns()
        self.replay()
        waited_ns = time.perf_counter_ns() - start
        calls = len(self.outputs)
        return Timing(ticks=self._stopwatch.clocks() / calls, host_ns=waited_ns / calls)
