"""Who has last written and read each byte of one core's L1, or of one DRAM bank."""

from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from tt_sceneseg.program.instrument.events import NocRequest
from tt_sceneseg.program.races.processors import Moment, Processor


@dataclass(eq=False, slots=True)
class Access:
    """A range of bytes that an event reads or writes."""

    moment: Moment  # at which it starts
    start: int
    end: int
    writes: bool
    over_by: list[Moment]  # it is over for whoever knows of any of these. A transfer has none until its barrier
    content: Hashable = None  # two accesses of equal content see the same bytes in either order


class _Stretch(NamedTuple):
    """The accesses that matter to some adjacent bytes."""

    write: Access | None
    reads: dict[Hashable, Access]  # since that write, the last of each sort by each processor


class Memory:
    """Cuts the addresses into stretches, so that an access costs the same whatever its size."""

    def __init__(self) -> None:
        self._starts = [0]
        self._stretches = [_Stretch(None, {})]

    def enter(self, access: Access) -> list[Access]:
        """Note an access. Return the earlier ones that may still be under way, and whose order with it matters."""
        if access.start >= access.end:
            return []
        first = self._cut_at(access.start)
        end = self._cut_at(access.end)
        earlier = self._in_the_way_of(access, self._stretches[first:end])
        if access.writes:
            del self._starts[first + 1 : end]
            self._stretches[first:end] = [_Stretch(access, {})]
        else:
            sort = _sort_of(access)
            for stretch in self._stretches[first:end]:
                stretch.reads[sort] = access
        return earlier

    def unfinished_reads(self, processor: Processor, start: int, end: int) -> list[Access]:
        """List the reads of these bytes that a processor has started, and does not know to be over."""
        stretches = self._stretches[self._cut_at(start) : self._cut_at(end)]
        own = [read for stretch in stretches for read in stretch.reads.values() if read.moment.processor is processor]
        return [read for read in own if not processor.knows_any(read.over_by)]

    @staticmethod
    def _in_the_way_of(access: Access, stretches: list[_Stretch]) -> list[Access]:
        earlier = [stretch.write for stretch in stretches if stretch.write]
        if access.writes:
            earlier += [read for stretch in stretches for read in stretch.reads.values()]
        processor = access.moment.processor
        return [
            other
            for other in earlier
            if not processor.knows_any(other.over_by) and (other.content is None or other.content != access.content)
        ]

    def _cut_at(self, address: int) -> int:
        """Make a stretch start at this address, and return its index."""
        index = bisect_right(self._starts, address) - 1
        if self._starts[index] == address:
            return index
        write, reads = self._stretches[index]
        self._starts.insert(index + 1, address)
        self._stretches.insert(index + 1, _Stretch(write, dict(reads)))
        return index + 1


def _sort_of(read: Access) -> Hashable:
    """Return what two reads share if the end of the later one proves the end of the earlier one."""
    processor, event = read.moment.processor, read.moment.event
    if isinstance(event, NocRequest):
        return processor, event.noc, event.transaction, event.is_read, event.is_posted
    return processor, event.kind
