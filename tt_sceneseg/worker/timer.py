"""Time a case's variants side by side."""

import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from tt_sceneseg.backends.base import Backend, Trace
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.worker.messages import Measurement
from tt_sceneseg.worker.trial import Trial

QUICK_CALLS = 10  # in the trace of a call that is too short to be timed alone


class Sample(NamedTuple):
    """The time of one call."""

    time: float  # in the target's unit
    host_ns: float


class _Timer:
    """One variant's trace, and the samples that were taken of it."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.samples: list[Sample] = []
        self._trace: Trace | None = None

    def start(self) -> None:
        """Capture the trace, and take the first sample."""
        self.trial.enter("capture")
        self._capture(calls=1)
        if self.samples[0].time < self.trial.target.pace.quick_below:
            self._capture(QUICK_CALLS)

    def sample(self) -> None:
        assert self._trace
        ticks, host_ns = self._trace.time()
        self.samples.append(Sample(ticks / self.trial.target.ticks_per_unit(), host_ns))

    def release(self) -> None:
        trace = self._trace
        self._trace = None
        if trace:
            trace.release()

    def _capture(self, calls: int) -> None:
        self.release()
        self._trace = self.trial.backend.trace(self.trial.rerun, calls=calls, clocked=True)
        self.samples = []
        self.sample()


def time_side_by_side(trials: Sequence[Trial], seconds: float = 0) -> Measurement:
    """Take samples of the time of one call in a trace, for at least `seconds`."""
    target = trials[0].target
    # Everything that lasts is allocated before the first capture, or a replay could overwrite it.
    for trial in trials:
        trial.enter("warm-up")
        _ = trial.output

    timers = [_Timer(trial) for trial in trials]
    with ExitStack() as stack:
        for timer in timers:
            stack.callback(timer.release)
            timer.start()
        is_slow = any(timer.samples[0].time > target.pace.slow_above for timer in timers)
        wanted = target.pace.samples_if_slow if is_slow else target.pace.samples
        warm_up = 0 if is_slow else target.pace.warm_up
        _sample_in_rounds(timers, warm_up + wanted - 1, seconds)  # each has its first sample already

    times = {}
    host_times = {}
    for timer in timers:
        samples = timer.samples[warm_up:]
        times[timer.trial.variant] = [sample.time for sample in samples]
        if target.time_source == "device":
            host_times[timer.trial.variant] = statistics.median(sample.host_ns for sample in samples)
    return Measurement(times=times, host_times=host_times)


def _sample_in_rounds(timers: Sequence[_Timer], rounds: int, seconds: float) -> None:
    """Each round samples every variant once, so that a slow spell falls on them all. Their order alternates."""
    end = time.monotonic() + seconds
    order = list(timers)
    done = 0
    while done < rounds or time.monotonic() < end:
        for timer in order:
            timer.trial.enter("timing")
            timer.sample()
        order.reverse()
        done += 1


def launch_time(backend: Backend) -> float:
    """The simulated clocks of a program whose three kernels do nothing."""
    nothing = "void kernel_main() {}"
    program = Program(nothing, nothing, nothing, {"unused": Buffer("float32")})
    call = partial(program.launch, x=backend.upload(np.zeros((TILE, TILE), np.float32)))
    call()
    trace = backend.trace(call, calls=QUICK_CALLS, clocked=True)
    try:
        return trace.time().ticks
    finally:
        trace.release()
