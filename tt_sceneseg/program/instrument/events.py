"""The record of a launch: what each of its processors did, in order. device/log.h writes these events."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tt_sceneseg.program.instrument.sites import Site

PROCESSORS_OF_ROLE = {"reader": ("reader",), "writer": ("writer",), "compute": ("unpacker", "math", "packer")}
PROCESSORS = [processor for processors in PROCESSORS_OF_ROLE.values() for processor in processors]
EVENT = np.dtype(
    [
        *[("kind", "u1"), ("unit", "u1"), ("transaction", "u2"), ("site", "u4")],
        *((f"word{n}", "u4") for n in range(6)),
        *[("cycles", "u4"), ("began", "u4"), ("ended", "u4")],
    ]
)
DRAM_BANK = 1 << 31  # with a bank's number, it takes the place of a core's coordinates
COORDINATE_BITS = 6
SIGNAL_BYTES = 16  # a longer write is never taken for a semaphore's
WORD_BYTES = 4


class Kind(IntEnum):
    SUMMARY = 0
    REQUEST = 1
    BARRIER = 2
    SOURCE_CHANGED = 3
    RESERVE = 4
    PUSH = 5
    WAIT = 6
    POP = 7
    UNPACK = 8
    PACK = 9
    PASSED_WAIT = 10  # the packer has come past a wait of the unpacker
    SEMAPHORE_WAIT = 11
    SEMAPHORE_WAIT_MIN = 12
    SEMAPHORE_SET = 13
    SEMAPHORE_ADD = 14
    UNSEEN = 15  # a statement has run that synchronises where no hook sees it
    TAKE_REGISTERS = 16  # tile_regs_acquire on the math processor, and tile_regs_wait on the packer
    HAND_OVER_REGISTERS = 17  # tile_regs_commit, and tile_regs_release
    LOOK = 18  # a statement has run that looks at a word which another processor may change
    TILES = 19
    VECTOR = 20
    END = 21  # of the kernel


SEMAPHORE_WAITS = (Kind.SEMAPHORE_WAIT, Kind.SEMAPHORE_WAIT_MIN)


class Awaited(IntEnum):
    """What a barrier or a flush waits for."""

    READS_LANDED = 0
    WRITES_LANDED = 1
    WRITES_LEFT = 2
    POSTED_WRITES_LEFT = 3
    ATOMICS_LANDED = 4
    TRANSACTION_LANDED = 5
    TRANSACTION_LEFT = 6


class Operation(IntEnum):
    """What a compute kernel's processor has done to some tiles."""

    UNPACK = 0
    UNPACK_TO_DEST = 1
    COPY = 2
    ADD = 3
    MULTIPLY = 4
    MATRIX_PRODUCT = 5
    REDUCE_COLUMNS = 6
    REDUCE_ROWS = 7
    TRANSPOSE = 8  # within the destination registers, so it needs nothing of the unpacker
    PACK = 9
    PACK_AND_ADD = 10  # to what the page holds


class Flag:
    """The bits of a request's register NOC_CTRL."""

    ATOMIC = 1 << 0
    WRITE = 1 << 1
    INLINE = 1 << 3
    ACKNOWLEDGED = 1 << 4
    MULTICAST = 1 << 5
    LINKED = 1 << 6
    CHANNEL = 0b111 << 13  # the number of its virtual channel
    TO_ITSELF = 1 << 17  # a multicast that also reaches its sender


class Core(NamedTuple):
    """A core, by its logical coordinates."""

    x: int
    y: int

    def __str__(self) -> str:
        return f"({self.x},{self.y})"


class NocRequest(NamedTuple):
    """One packet's worth of a read, a write or an atomic increment."""

    kind: Kind
    site: Site | None
    noc: int
    transaction: int
    flags: int
    start: int  # of its bytes in this core's L1: a read's target, or a write's source
    end: int
    remote_core: int  # its coordinates on the NoC, a multicast's two corners, or a DRAM bank
    remote_address: int
    value: int  # of an increment or a short write; for a longer write, the checksum of its source

    @property
    def is_read(self) -> bool:
        return not self.flags & (Flag.WRITE | Flag.ATOMIC)

    @property
    def is_write(self) -> bool:
        return bool(self.flags & Flag.WRITE)

    @property
    def is_posted(self) -> bool:
        """Whether it gets no acknowledgement, so that no barrier can wait for it."""
        return not (self.is_read or self.flags & Flag.ACKNOWLEDGED)

    @property
    def in_dram(self) -> bool:
        return bool(self.remote_core & DRAM_BANK)

    @property
    def corners(self) -> tuple[int, ...]:
        """The coordinates of a multicast's two corners, or else those of the one other core."""
        return (
            divmod(self.remote_core, 1 << 2 * COORDINATE_BITS) if self.flags & Flag.MULTICAST else (self.remote_core,)
        )

    @property
    def may_signal(self) -> bool:
        """Whether it could be meant for a semaphore."""
        return not (self.is_read or self.in_dram) and self.bytes <= SIGNAL_BYTES

    @property
    def bytes(self) -> int:
        return self.end - self.start

    @property
    def remote_end(self) -> int:
        return self.remote_address + (self.bytes or WORD_BYTES)  # one that carries its own value changes a word


class Barrier(NamedTuple):
    """A barrier or a flush."""

    kind: Kind
    site: Site | None
    noc: int
    transaction: int
    awaited: Awaited

    @property
    def is_flush(self) -> bool:
        """Whether it waits only for writes to have left."""
        return self.awaited in (Awaited.WRITES_LEFT, Awaited.POSTED_WRITES_LEFT, Awaited.TRANSACTION_LEFT)

    def awaits(self, request: NocRequest) -> bool:
        if request.noc != self.noc:
            return False
        match self.awaited:
            case Awaited.READS_LANDED:
                return request.is_read
            case Awaited.WRITES_LANDED | Awaited.WRITES_LEFT:
                return request.is_write and not request.is_posted
            case Awaited.POSTED_WRITES_LEFT:
                return request.is_write and request.is_posted
            case Awaited.ATOMICS_LANDED:
                return bool(request.flags & Flag.ATOMIC)
            case Awaited.TRANSACTION_LANDED:
                return request.transaction == self.transaction and not request.is_posted
            case Awaited.TRANSACTION_LEFT:
                return request.transaction == self.transaction and request.is_write


class OnPages(NamedTuple):
    """A call on a circular buffer, or the tiles that were unpacked from one or packed into it between two calls."""

    kind: Kind
    site: Site | None
    buffer: int
    start: int  # of the pages' bytes in L1
    end: int
    pages: int  # from the buffer's pointer to the last of them


class Tiles(NamedTuple):
    """The work of the unpacker, the matrix unit or the packer, in some calls on one line."""

    kind: Kind
    site: Site | None
    operation: Operation
    passes: int  # of the matrix unit's fidelity
    tiles: int  # that the matrix unit takes in or gives out. A product of two tiles counts as one
    bytes_a: int = 0  # that are moved for them
    bytes_b: int = 0  # of a second operand


class Vector(NamedTuple):
    """Code that uses the vector unit."""

    kind: Kind
    site: Site | None
    is_before_site: bool  # its own line has no mark, so the site is the next one that has
    cycles: int


class OnSemaphore(NamedTuple):
    """A call on a semaphore of the processor's own core."""

    kind: Kind
    site: Site | None
    address: int
    value: int

    def is_over_at(self, value: int) -> bool:
        """Whether this wait ends when the semaphore has that value."""
        return value == self.value if self.kind is Kind.SEMAPHORE_WAIT else value >= self.value


class Note(NamedTuple):
    """Any other event."""

    kind: Kind
    site: Site | None
    write: int = 0  # the index of the event whose source has changed


Event = NocRequest | Barrier | OnPages | OnSemaphore | Tiles | Vector | Note


@dataclass(frozen=True)
class Log:
    """The events of one processor."""

    core: Core
    processor: str  # one of PROCESSORS
    events: Sequence[Event]
    cycles: Sequence[int] = ()  # of the processor's own instructions before each event
    clocks: Sequence[tuple[int, int]] = ()  # at which each event began and ended, from the start of the kernel

    @property
    def role(self) -> str:
        """That of the kernel which it runs."""
        return "compute" if self.processor in PROCESSORS_OF_ROLE["compute"] else self.processor


class BufferForm(NamedTuple):
    """What the descriptor says of a circular buffer."""

    pages: int
    is_tensor: bool = False  # it is a tensor's own shard


@dataclass
class CoreSetUp:
    """How a core starts a launch."""

    coordinates: int  # on the NoC, as a request has them
    buffers: dict[int, BufferForm] = field(default_factory=dict)  # by index
    semaphores: dict[int, int] = field(default_factory=dict)  # the value of each, by its address
    register_sections: int = 2  # how many times the math processor can fill the destination registers before a pack


@dataclass(frozen=True)
class LaunchRecord:
    """All that is known of one run of a launch."""

    logs: Sequence[Log]
    cores: Mapping[Core, CoreSetUp]
    start_of_buffers: int  # in L1
    end_of_buffers: int  # of those that are no tensor's
    buffer_names: Mapping[int, str] = field(default_factory=dict)  # by index, where the source has names for them

    def buffer_name(self, index: int) -> str:
        return self.buffer_names.get(index, f"circular buffer {index}")

    def reached_by(self, request: NocRequest, sender: int) -> list[int]:
        """Return the coordinates that a request goes to. Of a multicast's, only the launch's own cores matter."""
        if not request.flags & Flag.MULTICAST:
            return [request.remote_core]
        (left, right), (top, bottom) = map(sorted, zip(*map(x_and_y, request.corners), strict=True))
        cores = [there for there, (x, y) in self._places.items() if left <= x <= right and top <= y <= bottom]
        return cores if request.flags & Flag.TO_ITSELF else [there for there in cores if there != sender]

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        return {set_up.coordinates: x_and_y(set_up.coordinates) for set_up in self.cores.values()}

    def requests(self) -> Iterator[tuple[Log, NocRequest]]:
        for log in self.logs:
            yield from ((log, event) for event in log.events if isinstance(event, NocRequest))


def coordinates_of(x: int, y: int) -> int:
    """Return a core's place on the NoC as a request has it."""
    return y << COORDINATE_BITS | x


def x_and_y(coordinates: int) -> tuple[int, int]:
    y, x = divmod(coordinates, 1 << COORDINATE_BITS)
    return x, y


def decoded(events: np.ndarray, sites: Mapping[int, Site]) -> Iterator[Event]:
    """Read an array of type EVENT. `sites` has the site of each number."""
    kinds = list(Kind)
    for number_of_kind, unit, transaction, number_of_site, *words, _cycles, _began, _ended in events.tolist():
        kind = kinds[number_of_kind]
        site = sites.get(number_of_site)
        if kind is Kind.REQUEST:
            yield NocRequest(kind, site, unit, transaction, *words)
        elif kind is Kind.BARRIER:
            yield Barrier(kind, site, unit, transaction, Awaited(words[0]))
        elif Kind.RESERVE <= kind <= Kind.PACK:
            yield OnPages(kind, site, unit, *words[:3])
        elif Kind.SEMAPHORE_WAIT <= kind <= Kind.SEMAPHORE_ADD:
            yield OnSemaphore(kind, site, *words[:2])
        elif kind is Kind.TILES:
            yield Tiles(kind, site, Operation(unit), transaction, *words[:3])
        elif kind is Kind.VECTOR:
            yield Vector(kind, site, bool(unit), words[0])
        else:
            yield Note(kind, site, words[0])
