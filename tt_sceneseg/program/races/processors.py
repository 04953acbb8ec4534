"""A processor in a replay, and what it knows of the others."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tt_sceneseg.program.instrument.events import Log

Knowledge = np.ndarray  # for each processor, the index of the last event that is known to have happened: a vector clock


class Processor:
    """Goes through one log."""

    def __init__(self, log: Log, number: int, processor_count: int) -> None:
        self.log = log
        self.core = log.core
        self.number = number
        self.position = 0  # of the event that is next
        self._knowledge = np.full(processor_count, -1, np.int32)

    @property
    def has_ended(self) -> bool:
        return self.position == len(self.log.events)

    @property
    def now(self) -> "Moment":
        return Moment(self, self.position)

    def knows(self, moment: "Moment") -> bool:
        """Whether its waits so far prove that this moment has passed."""
        return moment.processor is self or self._knowledge[moment.processor.number] >= moment.position

    def knows_any(self, moments: Iterable["Moment"]) -> bool:
        return any(map(self.knows, moments))

    def last_heard_of(self, other: "Processor") -> "Moment":
        """Return the push, pop or signal by which it has last heard of another processor."""
        return Moment(other, int(self._knowledge[other.number]))

    def knowledge(self) -> Knowledge:
        """Return all that it knows now, to be handed on with a push, a pop or a signal."""
        self._knowledge[self.number] = self.position
        return self._knowledge.copy()

    def learn(self, knowledge: Knowledge) -> None:
        np.maximum(self._knowledge, knowledge, out=self._knowledge)


class Moment(NamedTuple):
    """One event of one processor."""

    processor: Processor
    position: int  # in its log

    @property
    def event(self) -> Any:
        return self.processor.log.events[self.position]
