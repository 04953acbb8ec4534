"""Decide which of a series' changes are still open: those that have been neither undone nor accepted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tt_sceneseg.results.analysis import judge

Level = TypeVar("Level")
Rule = Callable[[Level, Level], str]  # gives the judge's direction for a level from before and one from after
NOTHING_ACCEPTED = -1


@dataclass(frozen=True)
class Stretch(Generic[Level]):
    """Nights in a row on which a series had one level: a time, an error, a status or a hash."""

    start: int  # the position of its first night in the series
    level: Level


class Move(NamedTuple):
    """A series' move from one level to another."""

    position: int  # of the first night at the new level
    before: Any
    after: Any
    direction: str


def stretches_of(values: np.ndarray) -> list[Stretch[Any]]:
    """Cut a series of values that have no noise wherever its value changes."""
    if not len(values):
        return []
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return [Stretch(start, values[start]) for start in [0, *changes.tolist()]]


def find(stretches: Iterable[Stretch[Level]], rule: Rule[Level], accepted: int, lasting: int = 1) -> list[Move]:
    """Return the moves that are still open, oldest first.

    The level at position `accepted` is the baseline. So is an improvement that has held for `lasting` nights.
    """
    path = _Path(rule, lasting)
    for stretch in stretches:
        if stretch.start <= accepted:
            path = _Path(rule, lasting)
        path.go_to(stretch)
    return [Move(new.start, old.level, new.level, rule(old.level, new.level)) for old, new in pairwise(path.stretches)]


class _Path(Generic[Level]):
    """The levels by which a series came from its baseline to where it is. A return to one undoes those after it."""

    def __init__(self, rule: Rule[Level], lasting: int) -> None:
        self.stretches: list[Stretch[Level]] = []
        self._rule = rule
        self._lasting = lasting
        self._held = 0  # the index of an improvement that has held, or 0; a series that gets worse cannot undo it

    def go_to(self, new: Stretch[Level]) -> None:
        """Follow the series to its next stretch."""
        last = len(self.stretches) - 1
        if self._is_improvement(last) and self._has_lasted(last, new):
            self._held = last
        if self._held:
            self._leave_held_improvement(new)
        if self._return_to(new) or self._lessen_young_improvement(new):
            return
        self._undo_losses_made_good(new)
        self.stretches.append(new)

    def _is_improvement(self, index: int) -> bool:
        if index < 1:
            return False
        return self._rule(self.stretches[index - 1].level, self.stretches[index].level) == judge.BETTER

    def _has_lasted(self, index: int, new: Stretch[Level]) -> bool:
        return new.start - self.stretches[index].start >= self._lasting

    def _leave_held_improvement(self, new: Stretch[Level]) -> None:
        """Make the improvement the baseline if the series falls back from it, so that this is a change of its own.

        An improvement that only made up for part of an earlier loss is no baseline, and that loss stays open.
        """
        held = self.stretches[self._held].level
        direction = self._rule(held, new.level)
        if direction == judge.SAME:
            return
        if direction != judge.WORSE:
            self._held = 0
            return
        earlier = self.stretches[: self._held]
        if all(self._rule(stretch.level, held) != judge.WORSE for stretch in earlier):
            del self.stretches[: self._held]
            self._held = 0

    def _return_to(self, new: Stretch[Level]) -> bool:
        """Undo the moves since the series last had this level. Return whether it has had it."""
        for index in reversed(range(self._held, len(self.stretches))):
            if self._rule(self.stretches[index].level, new.level) == judge.SAME:
                del self.stretches[index + 1 :]
                return True
        return False

    def _undo_losses_made_good(self, new: Stretch[Level]) -> None:
        """Undo the moves since a change for the worse, if the series is now better than it was before that change."""
        for index in range(self._held, len(self.stretches) - 1):
            before = self.stretches[index].level
            after = self.stretches[index + 1].level
            if self._rule(before, after) == judge.WORSE and self._rule(before, new.level) == judge.BETTER:
                del self.stretches[index + 1 :]
                return

    def _lessen_young_improvement(self, new: Stretch[Level]) -> bool:
        """Give an improvement that has not lasted yet this level, if part of it is left. Return whether one got it.

        Its first nights may have been lucky, so losing some of it is no change for the worse.
        """
        index = len(self.stretches) - 1
        while self._is_improvement(index) and not self._has_lasted(index, new):
            improvement = self.stretches[index]
            is_partly_lost = self._rule(improvement.level, new.level) == judge.WORSE
            is_partly_left = self._rule(self.stretches[index - 1].level, new.level) == judge.BETTER
            if is_partly_lost and is_partly_left:
                self.stretches[index:] = [Stretch(improvement.start, new.level)]
                return True
            index -= 1
        return False
