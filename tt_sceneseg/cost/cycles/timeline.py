"""What each processor of a launch is doing at each moment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from tt_sceneseg.program.instrument.events import Core
from tt_sceneseg.program.instrument.sites import Site


class Activity(Enum):
    """Each value follows the words "the time goes to"."""

    START = "starting"
    INSTRUCTIONS = "RISC-V instructions"
    UNPACK = "unpacking"
    MATRIX = "the matrix unit"
    VECTOR = "the vector unit"
    MATH = "the matrix and vector units"  # a card's clock does not tell them apart
    PACK = "packing"
    READ_LATENCY = "the latency of reads"
    WRITE_LATENCY = "the latency of writes"
    SIGNAL_LATENCY = "the latency of signals"
    NOC = "the NoC's bandwidth"
    DRAM = "DRAM's bandwidth"
    WAIT = "waiting"  # for another processor


class Track(NamedTuple):
    """One processor of one core."""

    core: Core
    processor: str


@dataclass(eq=False, slots=True)
class Span:
    """A stretch of one processor's time, in cycles."""

    track: Track
    start: float
    end: float
    activity: Activity
    site: Site | None = None
    cause: "Span | None" = None  # what it could not have ended without: the span before, or what a wait was for
    awaited: str = ""  # by a wait, so as to follow the words "waits for"
    is_before_site: bool = False
    full_buffer: int | None = None  # the index of the one in which it waits for room

    @property
    def cycles(self) -> float:
        return self.end - self.start

    @property
    def name(self) -> str:
        return f"waiting for {self.awaited}" if self.awaited else self.activity.value

    @property
    def place(self) -> str:
        """Its line, with the word that goes before that. It is empty if there is none."""
        if not self.site:
            return ""
        return f"{'before' if self.is_before_site else 'at'} {self.site}"


@dataclass(frozen=True)
class Timeline:
    """The spans of each processor, one after another."""

    tracks: Mapping[Track, Sequence[Span]]
    has_lost_a_wait: bool = False  # nothing in the record ends it, so it is taken to be short

    @property
    def cycles(self) -> float:
        return max((spans[-1].end for spans in self.tracks.values()), default=0)

    @property
    def last_core(self) -> Core:
        """The core that ends last."""
        return max(self.tracks, key=lambda track: self.tracks[track][-1].end).core

    def critical_path(self) -> Iterator[Span]:
        """Yield, from the last, the spans that set the launch's time. To shorten any other gains nothing.

        Their cycles add up to the launch's, if the waits among them are left out.
        """
        span: Span | None = max((spans[-1] for spans in self.tracks.values()), key=lambda span: span.end)
        while span:
            yield span
            span = span.cause

    def joined(self, track: Track) -> list[Span]:
        """Return a processor's spans, with neighbours of one name and line made into one."""
        joined: list[Span] = []
        for span in self.tracks[track]:
            if joined and (joined[-1].name, joined[-1].site) == (span.name, span.site):
                joined[-1].end = span.end
            else:
                joined.append(replace(span, cause=None))
        return joined
