"""Launches programs in the build that watches each transfer and buffer, and reads what their processors report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tt_sceneseg.cost.work import CUSTOM, Work
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.program.instrument.report import MAX_NAMES, PAGE, PROCESSORS, RACES
from tt_sceneseg.program.instrument.sites import Site

COLOURS = (0, 1)  # of the cores, as on a chessboard


class Delays(NamedTuple):
    """What is held up in an inspected launch, so that a race shows."""

    slow: tuple[str, ...] = ()  # the kernels that are slowed
    slow_cores: tuple[int, ...] = COLOURS  # the colours of the cores on which they are slowed
    late: tuple[str, ...] = ("reader", "writer")  # the kernels whose reads land only at their barrier
    late_site: Site | None = None  # only the reads on this line are late
    only_counts: bool = False  # quicker: no race is looked for, and the vector unit's functions are left out

    def page(self) -> np.ndarray:
        """Return the words that a core's page holds at the start: these delays, and empty reports."""
        page = np.zeros(1, PAGE)
        delays = page["delays"]
        delays["slow_processors"] = _processor_mask(self.slow)
        delays["slow_cores"] = bit_mask(self.slow_cores)
        delays["late_processors"] = _processor_mask(self.late)
        delays["late_site"] = self.late_site.number if self.late_site else 0
        return page.view(np.uint32)


@dataclass(frozen=True)
class Launched:
    """One inspected launch: its processors' reports, and the names that make sense of them."""

    reports: np.ndarray  # of dtype REPORT, by core and processor
    buffers: Sequence[str]
    tensors: Sequence[str]
    sites: Mapping[str, Sequence[Site]]  # by kernel
    has_semaphores: bool
    fidelity: str

    @property
    def cores(self) -> int:
        return len(self.reports)

    def work(self) -> Work:
        """Add up what its processors really did. A multicast counts once."""
        dram_bytes = self._total("dram_bytes")
        all_bytes = dram_bytes + self._total("noc_bytes")
        return Work(
            op="Program",
            kind=CUSTOM,
            cores=self.cores,
            macs=self._total("tile_products") * TILE**3,
            passes=PASSES[self.fidelity],
            dram_bytes=dram_bytes,
            bytes=all_bytes,
            pages=max(all_bytes / TILE_BYTES["bfloat16"], self._total("tile_passes")),
        )

    def _total(self, count: str) -> int:
        return int(self.reports[count].sum(dtype=np.uint64))

    def races(self) -> Iterator[str]:
        """Yield a sentence for each race in the reports, core by core."""
        for core, processor in np.ndindex(self.reports.shape):
            culprit = f"the {PROCESSORS[processor]} kernel"
            if self.cores > 1:
                culprit += f" on core {core}"
            for find_faults in (self._missing_waits, self._own_race, self._early_signals):
                for fault in find_faults(core, processor):
                    yield f"{culprit} {fault}"

    def _missing_waits(self, core: int, processor: int) -> Iterator[str]:
        """Yield a fault for each buffer that this processor used without a wait, and that another pushes to."""
        report = self.reports[core, processor]
        pushed_on_core = np.bitwise_or.reduce(self.reports[core]["pushed"])
        pushed_by_others = pushed_on_core & ~report["pushed"]
        for buffer in _set_bits(report["unwaited"] & pushed_by_others):
            place = self._place(report["unwaited_site"][buffer])
            yield f"uses cb::{self.buffers[buffer]}{place} without having waited for the pages"

    def _own_race(self, core: int, processor: int) -> Iterator[str]:
        """Yield the race that this processor saw in its own calls, if there is one."""
        report = self.reports[core, processor]
        sentence = RACES[report["race"]]
        if sentence is None:
            return
        names_a_buffer = report["buffer"] < len(self.buffers)
        yield sentence.format(
            buffer=f"cb::{self.buffers[report['buffer']]}" if names_a_buffer else "",
            at=self._place(report["site"]),
            of=self._place(report["earlier_site"]),
        )

    def _early_signals(self, core: int, processor: int) -> Iterator[str]:
        """Yield a fault for each tensor that this processor announced too early, and that another then reads."""
        report = self.reports[core, processor]
        own_index = core * len(PROCESSORS) + processor
        reads_of_others = np.delete(self.reports["read_after_signal"].ravel(), own_index)
        for tensor in _set_bits(report["announced"] & np.bitwise_or.reduce(reads_of_others)):
            yield (
                f"signals a semaphore{self._place(report['announced_site'])} that can overtake its write to"
                f" {self.tensors[tensor]}, which another processor then reads: no write barrier lies between"
            )

    def _place(self, site_number: int) -> str:
        """Return " at FILE:LINE", or nothing for a call that was not marked."""
        for kernel_sites in self.sites.values():
            for site in kernel_sites:
                if site.number == site_number:
                    return f" at {site}"
        return ""


@dataclass
class Inspection:
    """What `inspecting` collects."""

    delays: Delays
    launches: list[Launched] = field(default_factory=list)
    unfollowed: list[str] = field(default_factory=list)  # the reasons why a launch could not be inspected


ACTIVE: ContextVar[Inspection | None] = ContextVar("inspection", default=None)


@contextmanager
def inspecting(delays: Delays) -> Iterator[Inspection]:
    """Run each `Program` that is launched inside in the inspected build, and wait for it."""
    inspection = Inspection(delays)
    token = ACTIVE.set(inspection)
    try:
        yield inspection
    finally:
        ACTIVE.reset(token)


def bit_mask(indices: Iterable[int]) -> int:
    """Return the word in which these bits are set."""
    return sum(1 << index for index in indices)


def _set_bits(mask: int) -> list[int]:
    return [index for index in range(MAX_NAMES) if int(mask) & (1 << index)]


def _processor_mask(kernels: Sequence[str]) -> int:
    return bit_mask(index for index, kernel in enumerate(PROCESSORS) if kernel in kernels)
