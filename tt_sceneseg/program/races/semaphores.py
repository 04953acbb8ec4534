"""A word of L1 that some processor waits on. A wait learns only what holds whichever signals have ended it."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np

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

    @property
    def subtracts(self) -> bool:
        return self.adds and self.value >= WORD_RANGE // 2

    @property
    def raises(self) -> bool:
        return self.adds and not self.subtracts

    def can_be_lost_to(self, reset: "Signal") -> bool:
        """Whether it matters which of the two comes first."""
        return self.adds or self.value != reset.value


class Semaphore:
    """A signal that has been sent stays on its way until a wait proves that it has arrived."""

    def __init__(self, value: int, coordinates: int) -> None:
        self.waiters: set[Processor] = set()
        self.last_reset: Signal | None = None  # by its own core
        self.on_their_way: deque[Signal] = deque()
        self._value = value  # by the signals that have arrived
        self._coordinates = coordinates  # of its core
        self._arrived: list[Signal] = []  # since the last reset
        self._seen: dict[Processor, int] = {}  # how many of those

    def wait(self, processor: Processor, call: OnSemaphore) -> bool:
        """Return whether the wait is over. If it is, the processor learns from the signals that have ended it."""
        only_counts_up = all(signal.raises for signal in self.on_their_way)
        is_over = self._count_up_to(processor, call) if only_counts_up else self._take_in_order(processor, call)
        if not is_over:
            return False
        for signal in self._arrived[self._seen.get(processor, 0) :]:
            processor.learn(signal.knowledge)
            if signal.proof:
                signal.proof.give_to(processor, self._coordinates)
        self._seen[processor] = len(self._arrived)
        return True

    def signal_too_many(self, call: OnSemaphore) -> Signal | None:
        """Return an increment that can take the word past the exact value of this wait, before the wait sees it."""
        if call.kind is not Kind.SEMAPHORE_WAIT or not all(signal.raises for signal in self.on_their_way):
            return None
        highest = self._value + sum(signal.value for signal in self.on_their_way)
        return self.on_their_way[-1] if self._value <= call.value < highest else None

    def arrive(self, signal: Signal) -> None:
        if signal.subtracts:
            self._value -= WORD_RANGE - signal.value
        else:
            self._value = self._value + signal.value if signal.adds else signal.value
        self._arrived.append(signal)

    def reset(self, signal: Signal) -> None:
        """A processor that waits on it stores a value. That overwrites the signals which have been sent so far."""
        self.on_their_way.clear()
        self._arrived.clear()
        self._seen.clear()
        self.arrive(signal)

    def _count_up_to(self, processor: Processor, call: OnSemaphore) -> bool:
        """Increments of different senders arrive in any order, so a wait may not tell which of them it has seen."""
        missing = call.value - self._value
        if missing <= 0:
            return call.is_over_at(self._value)
        candidates = _first_of_each_sender(self.on_their_way, missing)
        if sum(signal.value for signal in candidates) < missing:
            return False
        processor.learn(_least_knowledge(candidates, missing))
        arrived = {signal.moment: signal for signal in candidates if processor.knows(signal.moment)}
        for signal in arrived.values():
            self.arrive(signal)
        self.on_their_way = deque(signal for signal in self.on_their_way if signal.moment not in arrived)
        return True

    def _take_in_order(self, processor: Processor, call: OnSemaphore) -> bool:
        """Signals that set the word arrive in the order of the replay, until the wait is over."""

        def is_past(signal: Signal) -> bool:
            return not signal.proof and processor.knows(signal.moment)  # a store on this core takes effect at once

        while not call.is_over_at(self._value) or any(map(is_past, self.on_their_way)):
            if not self.on_their_way:
                return False
            self.arrive(self.on_their_way.popleft())
        return True


def _first_of_each_sender(increments: deque[Signal], amount: int) -> list[Signal]:
    """Leave out each increment whose sender has added the whole amount before it."""
    added: Counter[Processor] = Counter()
    first = []
    for signal in increments:
        if added[signal.moment.processor] < amount:
            first.append(signal)
            added[signal.moment.processor] += signal.value
    return first


def _least_knowledge(increments: list[Signal], amount: int) -> Knowledge:
    """Return what is learnt from any choice of these increments that adds up to the amount.

    For each processor, the worst choice takes the increments that know least of it first.
    """
    knowledge = np.array([signal.knowledge for signal in increments])  # a column for each processor
    values = np.array([signal.value for signal in increments])
    least_first = np.argsort(knowledge, axis=0)
    is_enough = np.cumsum(values[least_first], axis=0) >= amount
    last_needed = np.argmax(is_enough, axis=0)
    return np.sort(knowledge, axis=0)[last_needed, np.arange(knowledge.shape[1])]
