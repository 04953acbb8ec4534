"""Time a case's variants side by side, and check the output of every call that is timed."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from tt_sceneseg.backends.base import Backend, Trace
from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Finding, Measurement, plain_text
from tt_sceneseg.worker.trial import Trial

CHECK = "timed_output"
QUICK_CALLS = 10  # in the trace of a call that is too short to be timed alone


class Sample(NamedTuple):
    """The time of one call."""

    time: float  # in the target's unit
    host_ns: float


class _Timer:
    """One variant's trace, and the samples that were taken of it. The first wrong output ends its timing."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.samples: list[Sample] = []
        self.problem: str | None = None
        self._trace: Trace | None = None
        self._expected: list[Outputs] = []  # of each call in the trace
        self._overwritten: list[Tensor] = []  # the outputs that each replay writes anew; torch makes most afresh

    def warm_up(self) -> None:
        """Make the first call, whose bits the timed ones must have. This worker may not have checked it yet."""
        trial = self.trial
        trial.enter("warm-up")
        if problem := trial.error_problem(trial.output, trial.reference):
            self.problem = f"in the call before the timed ones, {problem}"

    def start(self) -> None:
        """Capture the trace, and take the first sample."""
        self._capture(calls=1)
        if not self.problem and self.samples[0].time < self.trial.target.pace.quick_below:
            self._capture(QUICK_CALLS)

    def sample(self) -> None:
        """Time one replay. Its buffers are prepared before the clock starts, and read after it has stopped."""
        assert self._trace
        self.trial.enter("timing")
        if self._overwritten or self.trial.updates_in_place:
            self.trial.prepare_replay(self._overwritten)
        timing = self._trace.time()
        self.samples.append(Sample(timing.ticks / self.trial.target.ticks_per_unit(), timing.host_ns))

        results = timing.outputs or self._trace.outputs
        pairs = zip(_tensors_in(results), _tensors_in(self._trace.outputs), strict=True)
        self._overwritten = [tensor for tensor, recorded in pairs if tensor is recorded]
        for result, expected in zip(results, self._expected, strict=True):
            if problem := self.trial.bits_problem(result, expected):
                self.problem = f"in timed replay {len(self.samples)}, {problem}"
                return

    def verdict(self) -> Measurement:
        """The finding on its outputs so far, with the data of a wrong one."""
        variant = self.trial.variant
        finding = Finding(CHECK, self.problem and plain_text(self.problem), variant=variant)
        if self.problem and self.trial.mismatch:
            return Measurement((finding,), timed_mismatches={variant: self.trial.mismatch})
        return Measurement((finding,))

    def release(self) -> None:
        trace = self._trace
        self._trace = None
        if trace:
            trace.release()

    def _capture(self, calls: int) -> None:
        self.trial.enter("capture")
        self.release()
        self._expected = self._outputs_of(calls)
        self._trace = self.trial.backend.trace(self.trial.rerun, calls=calls, clocked=True)
        self._overwritten = _tensors_in(self._trace.outputs)
        self.samples = []
        self.sample()

    def _outputs_of(self, calls: int) -> list[Outputs]:
        """What so many calls in a row must leave. With an input that is updated in place, each starts from the last."""
        trial = self.trial
        if calls == 1 or not trial.updates_in_place:
            return [trial.output] * calls
        results = [trial.run()]
        results += [trial.rerun() for _ in range(calls - 1)]
        return [trial.download(result) for result in results]


def _tensors_in(results: Sequence[Tensor]) -> list[Tensor]:
    return [tensor for result in results for tensor in parts(result)]


def time_side_by_side(trials: Sequence[Trial], seconds: float = 0) -> Measurement:
    """All that `time_in_pieces` gives, in one piece."""
    return sum(time_in_pieces(trials, seconds), Measurement())


def time_in_pieces(trials: Sequence[Trial], seconds: float = 0) -> Iterator[Measurement]:
    """Take samples of the time of one call in a trace, for at least `seconds`.

    A wrong output is given at once, so that another variant's hang cannot lose it. That variant gets no time.
    """
    pace = trials[0].target.pace
    timers = [_Timer(trial) for trial in trials]
    # Everything that lasts is allocated before the first capture, or a replay could overwrite it.
    yield from _each(timers, _Timer.warm_up)
    with ExitStack() as stack:
        for timer in timers:
            stack.callback(timer.release)
        yield from _each(timers, _Timer.start)
        is_slow = any(timer.samples[0].time > pace.slow_above for timer in _right(timers))
        wanted = pace.samples_if_slow if is_slow else pace.samples
        warm_up = 0 if is_slow else pace.warm_up
        yield from _sample_in_rounds(timers, warm_up + wanted - 1, seconds)  # each has its first sample already
    yield sum((timer.verdict() + _times_of(timer, warm_up) for timer in _right(timers)), Measurement())


def _right(timers: Sequence[_Timer]) -> list[_Timer]:
    return [timer for timer in timers if not timer.problem]


def _each(timers: Sequence[_Timer], advance: Callable[[_Timer], None]) -> Iterator[Measurement]:
    """Advance each timer that has been right so far, and give the verdict of any that goes wrong."""
    for timer in _right(timers):
        advance(timer)
        if timer.problem:
            yield timer.verdict()


def _sample_in_rounds(timers: Sequence[_Timer], rounds: int, seconds: float) -> Iterator[Measurement]:
    """Each round samples every variant once, so that a slow spell falls on them all. Their order alternates."""
    end = time.monotonic() + seconds
    order = list(timers)
    done = 0
    while _right(order) and (done < rounds or time.monotonic() < end):
        yield from _each(order, _Timer.sample)
        order.reverse()
        done += 1


def _times_of(timer: _Timer, warm_up: int) -> Measurement:
    variant = timer.trial.variant
    samples = timer.samples[warm_up:]
    host_times = {}
    if timer.trial.target.time_source == "device":
        host_times[variant] = statistics.median(sample.host_ns for sample in samples)
    return Measurement(times={variant: [sample.time for sample in samples]}, host_times=host_times)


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
