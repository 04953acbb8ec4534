"""All that the processors of a replay have in common: memories, circular buffers and semaphores."""

from collections import Counter, defaultdict, deque

from tt_sceneseg.program.instrument.events import (
    SEMAPHORE_WAITS,
    BufferForm,
    Core,
    Kind,
    LaunchRecord,
    NocRequest,
    OnPages,
    OnSemaphore,
)
from tt_sceneseg.program.instrument.sites import Site
from tt_sceneseg.program.races.buffers import CircularBuffer
from tt_sceneseg.program.races.memory import Memory
from tt_sceneseg.program.races.processors import Knowledge, Processor
from tt_sceneseg.program.races.semaphores import Semaphore


class UnpackerWaits:
    """What a core's unpacker knew after each of its waits. That reaches the packer with the tiles that it computes."""

    def __init__(self) -> None:
        self.to_come: Counter[Site | None] = Counter()  # the waits that the packer has not passed yet
        self._knowledge: dict[Site | None, deque[Knowledge]] = defaultdict(deque)
        self._skipped: Counter[Site | None] = Counter()

    def add(self, unpacker: Processor, site: Site | None) -> None:
        if self._skipped[site]:
            self._skipped[site] -= 1
        elif site:
            self._knowledge[site].append(unpacker.knowledge())

    def follow(self, packer: Processor, site: Site | None) -> bool:
        """Return whether the unpacker is past the wait that the packer is at. If so, the packer learns from it."""
        if self.to_come[site] <= 0:  # only the packer has come this way
            return True
        if not self._knowledge[site]:
            return False
        packer.learn(self._knowledge[site].popleft())
        self.to_come[site] -= 1
        return True

    def skip(self, site: Site | None) -> None:
        self._skipped[site] += 1
        self.to_come[site] -= 1


class Chip:
    """It reads the whole record first, to know which words are semaphores and who pushes to each buffer."""

    def __init__(self, record: LaunchRecord) -> None:
        self.record = record
        self.processors = [Processor(log, number, len(record.logs)) for number, log in enumerate(record.logs)]
        # These three go by the coordinates of a core or a DRAM bank.
        self.processors_at: dict[int, list[Processor]] = defaultdict(list)
        self.memories: dict[int, Memory] = defaultdict(Memory)
        self.semaphores: dict[tuple[int, int], Semaphore] = {}  # and by address

        self._buffers: dict[tuple[Core, int], CircularBuffer] = {}
        self._pages: dict[int, set[tuple[int, int, int]]] = defaultdict(set)  # the start, end and buffer of each call
        self._unpacker_waits: dict[Core, UnpackerWaits] = defaultdict(UnpackerWaits)
        for processor in self.processors:
            self.processors_at[self.coordinates(processor.core)].append(processor)
            self._read_ahead(processor)

    def coordinates(self, core: Core) -> int:
        return self.record.cores[core].coordinates

    def buffer(self, core: Core, index: int) -> CircularBuffer:
        if (core, index) not in self._buffers:
            self._buffers[core, index] = CircularBuffer(self.record.cores[core].buffers.get(index, BufferForm(0)))
        return self._buffers[core, index]

    def buffer_at(self, coordinates: int, address: int) -> int | None:
        """Return the index of a buffer that holds this address, if any call on it has shown that."""
        return min((index for start, end, index in self._pages[coordinates] if start <= address < end), default=None)

    def unpacker_waits(self, core: Core) -> UnpackerWaits:
        return self._unpacker_waits[core]

    def signalled_by(self, sender: Processor) -> set[int]:
        """Return the coordinates of the sender's own core, and of each core that waits for a signal of its."""
        signalled = {word[0] for word in self.words_signalled_by(sender) if word in self.semaphores}
        return signalled | {self.coordinates(sender.core)}

    def words_signalled_by(self, sender: Processor) -> set[tuple[int, int]]:
        """Return the coordinates and the address of each word that the sender may mean as a semaphore."""
        here = self.coordinates(sender.core)
        signals = (event for event in sender.log.events if isinstance(event, NocRequest) and event.may_signal)
        return {(there, signal.remote_address) for signal in signals for there in self.record.reached_by(signal, here)}

    def _read_ahead(self, processor: Processor) -> None:
        core = processor.core
        set_up = self.record.cores[core]
        for event in processor.log.events:
            if isinstance(event, OnSemaphore) and event.kind in SEMAPHORE_WAITS:
                first_value = set_up.semaphores.get(event.address, 0)
                semaphore = Semaphore(first_value, set_up.coordinates)
                self.semaphores.setdefault((set_up.coordinates, event.address), semaphore).waiters.add(processor)
            if not isinstance(event, OnPages):
                continue
            self._pages[set_up.coordinates].add((event.start, event.end, event.buffer))
            self.buffer(core, event.buffer).users.add(processor)
            if event.kind is Kind.PUSH:
                self.buffer(core, event.buffer).pushed.expect(processor, event.pages)
            elif event.kind is Kind.POP:
                self.buffer(core, event.buffer).popped.expect(processor, event.pages)
            elif event.kind is Kind.WAIT and processor.log.role == "compute":
                self._unpacker_waits[core].to_come[event.site] += 1
