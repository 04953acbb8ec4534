"""What the host tells the processors of an inspected launch. `Settings` in device/log.h has the same layout."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tt_sceneseg.program.instrument.events import PROCESSORS, PROCESSORS_OF_ROLE
from tt_sceneseg.program.instrument.sites import Site

COLOURS = (0, 1)  # of the cores, as on a chessboard
CHUNKS = 7  # of a processor's log
EVENTS_IN_FIRST_CHUNK = 64  # each further chunk holds twice as many


class Delays(NamedTuple):
    """What is held up in a run, so that a race shows in its output."""

    slow: tuple[str, ...] = ()  # the roles of the kernels that are slowed
    slow_cores: tuple[int, ...] = COLOURS  # the colours of the cores on which they are slowed
    late: tuple[str, ...] = ()  # the roles of the kernels whose reads land only at their barrier
    late_site: Site | None = None  # only the reads on this line are late

    def __str__(self) -> str:
        """Say what is held up, so as to follow the word "when"."""
        clauses = ["reads are late"] if self.late else []
        if self.slow_cores != COLOURS:
            clauses.append("every other core is slow")
        elif self.slow:
            clauses.append(f"the {' and the '.join(self.slow)} kernel is slow")
        return " and ".join(clauses)


class Settings(NamedTuple):
    """The settings for one run. By default nothing is kept, and nothing is held up."""

    chunks: Mapping[str, Sequence[int]] = {}  # the addresses of each processor's log
    first_event: int = 0  # earlier ones are not kept
    checks_sources: bool = False
    passes_waits: bool = False  # on semaphores, whose signals would come from cores that are not run
    delays: Delays = Delays()

    def words(self, role: str) -> list[int]:
        """Return the common run-time arguments that follow those of a kernel's own."""
        delays = self.delays
        words = [
            self.first_event,
            int(self.checks_sources),
            int(self.passes_waits),
            _processor_mask(delays.slow),
            _bit_mask(delays.slow_cores),
            _processor_mask(delays.late),
            delays.late_site.number if delays.late_site else 0,
        ]
        for processor in PROCESSORS_OF_ROLE[role]:
            addresses = self.chunks.get(processor, ())
            words += [*addresses, *[0] * (CHUNKS - len(addresses))]
        return words


def _processor_mask(roles: Sequence[str]) -> int:
    return _bit_mask(PROCESSORS.index(processor) for role in roles for processor in PROCESSORS_OF_ROLE[role])


def _bit_mask(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)
