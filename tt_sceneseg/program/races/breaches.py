"""What a replay finds wrong, and which of it is worth telling."""

from collections.abc import Hashable, Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from tt_sceneseg.program.instrument.events import NocRequest
from tt_sceneseg.program.races.processors import Moment


class Rule(IntEnum):
    """How a kernel can be wrong. One mistake may break several rules, and the first of them tells it best."""

    BREAKS_LINK = auto()
    LEAVES_LINK_OPEN = auto()
    DOES_NOT_WAIT = auto()  # for a buffer's pages
    DOES_NOT_RESERVE = auto()
    DOES_NOT_TAKE_REGISTERS = auto()
    BEFORE_READ_LANDED = auto()
    BEFORE_WRITE_LEFT = auto()
    BEFORE_WRITE_LANDED = auto()
    UNORDERED = auto()  # two processors touch the same bytes, and neither has heard of the other
    LOSES_SIGNAL = auto()
    MISSES_VALUE = auto()  # it waits for an exact value, which the signals can pass
    CHANGES_SOURCE = auto()
    ENDS_TOO_EARLY = auto()


ON_PAGES = (Rule.DOES_NOT_WAIT, Rule.DOES_NOT_RESERVE)
# These also follow from a mistake at the other end, or on the same buffer.
SYMPTOMS = (Rule.UNORDERED, Rule.LOSES_SIGNAL, Rule.MISSES_VALUE, Rule.CHANGES_SOURCE)


class Breach(NamedTuple):
    """A rule that is broken at one place."""

    rule: Rule
    moment: Moment | None  # of the event that breaks it, if one does
    earlier: Moment | None = None  # of the event that it comes too soon after
    buffer: int | None = None  # in which it happens

    @property
    def culprit(self) -> Moment:
        moment = self.moment or self.earlier
        assert moment
        return moment

    @property
    def holds_whatever_else_synchronises(self) -> bool:
        """Whether it stands even if the kernels also wait for each other in ways that the record lacks."""
        is_of_a_read = (
            self.earlier is not None and isinstance(self.earlier.event, NocRequest) and self.earlier.event.is_read
        )
        return self.rule <= Rule.BEFORE_READ_LANDED or (self.rule is Rule.ENDS_TOO_EARLY and is_of_a_read)


def line_of(moment: Moment | None) -> Hashable:
    """Return what tells an event's line from others. It is the same on every core."""
    return moment and (moment.event.site or (moment.processor.log.role, moment.event.kind))


def causes(breaches: Iterable[Breach]) -> list[Breach]:
    """Leave out each breach that may follow from one which tells it better."""
    told: list[Breach] = []
    for breach in sorted(breaches, key=lambda breach: breach.rule):
        if not any(_may_follow(breach, cause) for cause in told):
            told.append(breach)
    return told


def _may_follow(breach: Breach, cause: Breach) -> bool:
    if breach.rule in ON_PAGES:
        return (breach.rule, breach.buffer) == (cause.rule, cause.buffer)
    if breach.rule is Rule.DOES_NOT_TAKE_REGISTERS:
        return (
            breach.rule is cause.rule
            and breach.culprit.processor.log.processor == cause.culprit.processor.log.processor
        )
    if breach.rule not in SYMPTOMS:
        return line_of(breach.earlier) == line_of(cause.earlier)
    if cause.rule in ON_PAGES:  # without that wait, anything behind it may be out of order
        return True
    in_common = {line_of(breach.moment), line_of(breach.earlier), breach.buffer}
    return bool(in_common & {line_of(cause.moment), line_of(cause.earlier), cause.buffer} - {None})
