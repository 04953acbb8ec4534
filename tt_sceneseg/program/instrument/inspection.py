"""Programs launched in a build that watches each transfer and buffer, and what their processors report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tt_sceneseg.cost.work import CUSTOM, Work
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.program.instrument.sites import Site

PROCESSORS = ("reader", "writer", "compute", "compute")  # the last two are its unpacker and its packer
MAX_NAMES = 32  # buffers or tensors, each a bit of a word
WORDS = "race site earlier_site buffer pushed unwaited announced read_after_signal announced_site"
COUNTS = "dram_bytes noc_bytes tile_products tile_passes"
REPORT = np.dtype([*((name, "u4") for name in f"{WORDS} {COUNTS}".split()), ("unwaited_site", "u4", MAX_NAMES)])
PAGE = np.dtype({"names": ["turn", "reports"], "formats": [("u4", 4), (REPORT, 4)], "itemsize": 768})  # see report.h
RACES = [
    None,
    "pushes {buffer}{at} before the read{of} has landed: no read barrier lies between",
    "sends data on{at} before the read{of} has landed: no read barrier lies between",
    "reads{at} what the write{of} may not have delivered yet: no write barrier lies between",
    "pushes {buffer}{at} before the write{of} has landed in it: no write barrier lies between",
    "pops {buffer}{at} before the write{of} has left it: no flush or write barrier lies between",
    "lets the source of the write{of} change before it has left: a flush is missing after it, or a wait before",
    "ends before the read{of} has landed: no read barrier follows it",
    "ends before the transfer{of} is acknowledged: no write or atomic barrier follows it",
    "fills {buffer}{at} without having reserved the pages",
    "signals a semaphore{at} that can overtake the write{of}: that needs a write barrier, or a flush on the same path",
    "signals a semaphore{at} to a core that the read{of} is still reading: no read barrier lies between",
]


class Delays(NamedTuple):
    """How one launch is made hard."""

    slow: tuple[str, ...] = ()  # processors
    slow_cores: tuple[int, ...] = (0, 1)  # colours of a chessboard
    late: tuple[str, ...] = ("reader", "writer")  # whose reads land only at their barrier
    late_site: Site | None = None
    only_counts: bool = False  # quicker: no race is looked for, and the vector unit's functions are left out

    def page(self) -> np.ndarray:
        page = np.zeros(1, PAGE)
        slow, late = (
            sum(1 << i for i, name in enumerate(PROCESSORS) if name in each) for each in (self.slow, self.late)
        )
        page["turn"] = slow, sum(1 << i for i in self.slow_cores), late, self.late_site.number if self.late_site else 0
        return page.view(np.uint32)


@dataclass(frozen=True)
class Launched:
    """One inspected launch."""

    reports: np.ndarray  # of REPORT, by core and processor
    buffers: Sequence[str]
    tensors: Sequence[str]
    sites: Mapping[str, Sequence[Site]]  # by processor
    has_semaphores: bool
    fidelity: str

    def work(self) -> Work:
        """What its processors really did. A multicast counts once."""
        dram, noc, products, passes = (int(self.reports[name].sum(dtype=np.uint64)) for name in COUNTS.split())
        pages = max((dram + noc) / TILE_BYTES["bfloat16"], passes)
        return Work(
            "Program", CUSTOM, len(self.reports), products * TILE**3, PASSES[self.fidelity], dram, dram + noc, pages
        )

    def races(self) -> Iterator[str]:
        for (core, processor), report in np.ndenumerate(self.reports):
            who = f"the {PROCESSORS[processor]} kernel" + (f" on core {core}" if len(self.reports) > 1 else "")
            pushed_by_others = np.bitwise_or.reduce(self.reports[core]["pushed"]) & ~report["pushed"]
            for index in _bits(report["unwaited"] & pushed_by_others):
                at = self._at(report["unwaited_site"][index])
                yield f"{who} uses cb::{self.buffers[index]}{at} without having waited for the pages"
            if race := RACES[report["race"]]:
                buffer = f"cb::{self.buffers[report['buffer']]}" if report["buffer"] < len(self.buffers) else ""
                at, of = (self._at(report[name]) for name in ("site", "earlier_site"))
                yield f"{who} {race.format(buffer=buffer, at=at, of=of)}"
            others = np.delete(self.reports["read_after_signal"].ravel(), core * len(PROCESSORS) + processor)
            for index in _bits(report["announced"] & np.bitwise_or.reduce(others)):
                yield (
                    f"{who} signals a semaphore{self._at(report['announced_site'])} that can overtake its write to"
                    f" {self.tensors[index]}, which another processor then reads: no write barrier lies between"
                )

    def _at(self, number: int) -> str:
        return next((f" at {site}" for sites in self.sites.values() for site in sites if site.number == number), "")


def _bits(mask: int) -> list[int]:
    return [index for index in range(MAX_NAMES) if int(mask) >> index & 1]


@dataclass
class Inspection:
    turn: Delays
    launches: list[Launched] = field(default_factory=list)
    unfollowed: list[str] = field(default_factory=list)  # why a launch could not be inspected


ACTIVE: ContextVar[Inspection | None] = ContextVar("inspection", default=None)


@contextmanager
def inspecting(turn: Delays) -> Iterator[Inspection]:
    """Each `Program` that is launched inside runs in the inspected build, and is waited for."""
    token = ACTIVE.set(inspection := Inspection(turn))
    try:
        yield inspection
    finally:
        ACTIVE.reset(token)
