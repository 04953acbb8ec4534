"""A word of L1 that some processor waits on. A wait learns from the signals that it needs, and from no later one."""

from collections import deque
from typing import NamedTuple

from tt_sceneseg.program.instrument.events import Kind, OnSemaphore
from tt_sceneseg.program.races.processors import Knowledge, Moment, Processor
from tt_sceneseg.program.races.transfers import Proof

WORD_RANGE = 2**32


class Signal(NamedTuple):
    """A change of a semaphore, by its own core or by another."""

    moment: Moment
    knowledge: Knowledge
    value: int
    adds: bool  # it adds its value, and does not set it
    proof: Proof | None = None  # if it comes over the NoC

    def can_be_lost_to(self, reset: "Signal") -> bool:
        """Whether it matters which of the two comes first."""
        return self.adds or self.value != reset.value


class Semaphore:
    """Signals arrive in the order of the replay, but only once a wait needs them."""

    def __init__(self, value: int, coordinates: int) -> None:
        self.last_reset: Signal | None = None  # by its own core
        self.on_their_way: deque[Signal] = deque()
        self._value = value
        self._coordinates = coordinates  # of its core
        self._arrived: list[Signal] = []  # since the last reset
        self._seen: dict[Processor, int] = {}  # how many of those

    def wait(self, processor: Processor, call: OnSemaphore) -> bool:
        """Return whether the wait is over. If it is, the processor learns from the signals that have ended it."""
        while not self._satisfies(call):
            if not self.on_their_way:
                return False
            self.arrive(self.on_their_way.popleft())
        for signal in self._arrived[self._seen.get(processor, 0) :]:
            processor.learn(signal.knowledge)
            if signal.proof:
                signal.proof.give_to(processor, self._coordinates)
        self._seen[processor] = len(self._arrived)
        return True

    def arrive(self, signal: Signal) -> None:
        self._value = (self._value + signal.value) % WORD_RANGE if signal.adds else signal.value
        self._arrived.append(signal)

    def reset(self, signal: Signal) -> None:
        """Its own core stores a value. That overwrites the signals which have been sent so far."""
        self.on_their_way.clear()
        self._arrived.clear()
        self._seen.clear()
        self.arrive(signal)
        self.last_reset = signal

    def _satisfies(self, call: OnSemaphore) -> bool:
        return self._value == call.value if call.kind is Kind.SEMAPHORE_WAIT else self._value >= call.value
