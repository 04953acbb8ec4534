"""Runs the processors of a launch side by side. Each is a generator, which yields whenever it must let others go on."""

import heapq
import itertools
from bisect import bisect_left
from collections.abc import Callable, Generator

from tt_sceneseg.cost.cycles.timeline import Span

# A processor yields a time, to go on once all that is earlier has happened, or else something that it waits on.
Steps = Generator["float | Awaitable", None, None]


class GivenUp(Exception):
    """Is thrown into a wait that nothing is left to end."""


class Scheduler:
    def __init__(self) -> None:
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()  # among equal times
        self._waiting: dict[Steps, Awaitable] = {}

    def call_at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (time, next(self._order), action))

    def resume_at(self, time: float, steps: Steps) -> None:
        self._waiting.pop(steps, None)
        self.call_at(time, lambda: self._go_on(steps))

    def run(self) -> bool:
        """Run until every processor has ended. Return whether a wait had to be given up for that."""
        has_given_up = False
        while self._agenda or self._waiting:
            if self._agenda:
                _time, _order, action = heapq.heappop(self._agenda)
                action()
                continue
            has_given_up = True
            # Nothing can go on, so a wait is abandoned. That is a wait on a semaphore, if there is one.
            steps = max(self._waiting, key=lambda steps: isinstance(self._waiting[steps], Word))
            self._waiting.pop(steps).waiters.remove(steps)
            self._go_on(steps, gives_up=True)
        return has_given_up

    def _go_on(self, steps: Steps, gives_up: bool = False) -> None:
        try:
            wanted = steps.throw(GivenUp) if gives_up else next(steps)
        except StopIteration:
            return
        if isinstance(wanted, Awaitable):
            wanted.waiters.append(steps)
            self._waiting[steps] = wanted
        else:
            self.resume_at(wanted, steps)


class Awaitable:
    """Something that processors wait on. Each change wakes them to look again."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.waiters: list[Steps] = []
        self._scheduler = scheduler

    def _wake(self, time: float) -> None:
        for steps in self.waiters:
            self._scheduler.resume_at(time, steps)
        self.waiters.clear()


class Count(Awaitable):
    """A count that only rises, such as that of a buffer's pushed pages. It remembers when it reached each value."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self.value = 0
        self._values: list[int] = []
        self._raised_by: list[Span] = []

    def raise_by(self, amount: int, span: Span) -> None:
        self.value += amount
        self._values.append(self.value)
        self._raised_by.append(span)
        self._wake(span.end)

    def reached(self, value: int) -> Span | None:
        """Return the span at whose end the count reached a value. There is none for a value that it began with."""
        return self._raised_by[bisect_left(self._values, value)] if value > 0 else None


class Word(Awaitable):
    """A semaphore. It must be changed and looked at in the order of time."""

    def __init__(self, scheduler: Scheduler, value: int) -> None:
        super().__init__(scheduler)
        self.value = value
        self.changed_by: Span | None = None
        self.was_given_up = False  # it is true once a wait on it has been abandoned

    def change(self, value: int, adds: bool, span: Span) -> None:
        self.value = (self.value + value) % 2**32 if adds else value
        self.changed_by = span
        self._wake(span.end)
