"""Plays a record's events in an order that their waits allow, and notes each breach of a rule."""

from collections.abc import Hashable

from tt_sceneseg.program.instrument.events import (
    SEMAPHORE_WAITS,
    SIGNAL_BYTES,
    WORD_BYTES,
    Awaited,
    Barrier,
    Kind,
    LaunchRecord,
    NocRequest,
    Note,
    OnPages,
    OnSemaphore,
)
from tt_sceneseg.program.races.breaches import Breach, Rule, line_of
from tt_sceneseg.program.races.chip import Chip
from tt_sceneseg.program.races.ending import breaches_at_the_end
from tt_sceneseg.program.races.memory import Access
from tt_sceneseg.program.races.processors import Moment, Processor
from tt_sceneseg.program.races.semaphores import Semaphore, Signal
from tt_sceneseg.program.races.transfers import Sender, Transfer, route_of


class Replay:
    """Making one replays the record."""

    def __init__(self, record: LaunchRecord) -> None:
        self.chip = Chip(record)
        self._breaches: dict[Hashable, Breach] = {}  # the first of each rule and pair of lines
        self._senders = {processor: Sender() for processor in self.chip.processors}
        self._data_writes: dict[Moment, Transfer] = {}
        self._changed_sources: list[Transfer] = []
        self._holding_registers: set[Processor] = set()

        self._play()
        # The real run has ended. So if the replay cannot, something has ended a wait that the record does not have.
        self.stuck = [processor.now for processor in self.chip.processors if not processor.has_ended]
        if not self.stuck:
            data_writes = list(self._data_writes.values())
            for breach in breaches_at_the_end(self.chip, self._senders, data_writes, self._changed_sources):
                self._note(breach)

    @property
    def breaches(self) -> list[Breach]:
        return list(self._breaches.values())

    def _play(self) -> None:
        running = self.chip.processors
        while running := [processor for processor in running if not processor.has_ended]:
            steps = sum(map(self._advance, running))
            if not (steps or self._end_semaphore_waits(running) or self._release_a_packer(running)):
                return

    def _advance(self, processor: Processor) -> int:
        """Play a processor's events until it must wait. Return how many."""
        start = processor.position
        while not processor.has_ended and self._step(processor):
            processor.position += 1
        return processor.position - start

    def _end_semaphore_waits(self, running: list[Processor]) -> bool:
        """End each wait on a semaphore that can end. These come last, so that every signal that can be there is."""
        has_ended_any = False
        for processor in running:
            if processor.now.event.kind in SEMAPHORE_WAITS and self._wait_on_semaphore(processor, processor.now.event):
                processor.position += 1
                has_ended_any = True
        return has_ended_any

    def _release_a_packer(self, running: list[Processor]) -> bool:
        """A packer does not really stop at the unpacker's waits. If nothing else can go on, let one run ahead."""
        for processor in running:
            if processor.now.event.kind is Kind.PASSED_WAIT:
                self.chip.unpacker_waits(processor.core).skip(processor.now.event.site)
                processor.position += 1
                return True
        return False

    def _step(self, processor: Processor) -> bool:
        """Play the processor's next event. Return False if that is a wait which is not over."""
        event = processor.now.event
        match event:
            case OnPages():
                return self._on_pages(processor, event)
            case OnSemaphore() if event.kind in SEMAPHORE_WAITS:
                return False
            case OnSemaphore():
                self._change_semaphore(processor, event)
            case NocRequest():
                self._request(processor, event)
            case Barrier() if not _is_a_throttle(processor.now):
                self._senders[processor].pass_barrier(event, processor.now)
            case Note(kind=Kind.PASSED_WAIT):
                return self.chip.unpacker_waits(processor.core).follow(processor, event.site)
            case Note(kind=Kind.TAKE_REGISTERS):
                self._holding_registers.add(processor)
            case Note(kind=Kind.HAND_OVER_REGISTERS):
                self._use_registers(processor)
                self._holding_registers.discard(processor)
            case Note(kind=Kind.SOURCE_CHANGED):
                write = self._data_writes.get(Moment(processor, event.write))
                if write and not processor.knows_any(write.local.over_by):
                    self._changed_sources.append(write)
        return True

    def _on_pages(self, processor: Processor, event: OnPages) -> bool:
        buffer = self.chip.buffer(processor.core, event.buffer)
        if event.kind is Kind.RESERVE:
            return buffer.reserve(processor, event.pages)
        if event.kind is Kind.WAIT:
            is_over = buffer.wait(processor, event.pages)
            if is_over and processor.log.role == "compute":
                self.chip.unpacker_waits(processor.core).add(processor, event.site)
            return is_over

        if event.kind in (Kind.UNPACK, Kind.POP):
            if not buffer.has_waited(processor, event.pages):
                self._note(Breach(Rule.DOES_NOT_WAIT, processor.now, buffer=event.buffer))
        elif not buffer.has_reserved(processor, event.pages):
            # A compute kernel may pack over pages that it has just unpacked, and has not popped yet.
            is_its_own = all(popper.log.role == "compute" for popper in buffer.popped.raised_by)
            if not (event.kind is Kind.PACK and is_its_own):
                self._note(Breach(Rule.DOES_NOT_RESERVE, processor.now, buffer=event.buffer))

        if event.kind is Kind.PACK:
            self._use_registers(processor)
        if buffer.hands_pages_over or event.kind in (Kind.UNPACK, Kind.PACK):
            self._touch_pages(processor, event)
        if event.kind is Kind.PUSH:
            buffer.push(processor, event.pages)
        elif event.kind is Kind.POP:
            buffer.pop(processor, event.pages)
        return True

    def _use_registers(self, processor: Processor) -> None:
        if processor not in self._holding_registers:
            self._note(Breach(Rule.DOES_NOT_TAKE_REGISTERS, processor.now))

    def _touch_pages(self, processor: Processor, event: OnPages) -> None:
        """A push stands for whatever reads the pages next, and a pop for whatever fills them again.

        So a race shows even where that is done through a pointer, or not at this size.
        """
        here = self.chip.coordinates(processor.core)
        if event.kind is Kind.POP:
            for earlier in self.chip.memories[here].unfinished_reads(processor, event.start, event.end):
                self._note(Breach(_rule_for(earlier), processor.now, earlier.moment, event.buffer))
            return
        self._enter(here, Access(processor.now, event.start, event.end, event.kind is Kind.PACK, [processor.now]))

    def _wait_on_semaphore(self, processor: Processor, wait: OnSemaphore) -> bool:
        semaphore = self.chip.semaphores[self.chip.coordinates(processor.core), wait.address]
        if signal := semaphore.signal_too_many(wait):
            self._note(Breach(Rule.MISSES_VALUE, processor.now, signal.moment))
        return semaphore.wait(processor, wait)

    def _change_semaphore(self, processor: Processor, event: OnSemaphore) -> None:
        """The processor sets a word of its own core, or adds to it."""
        here = self.chip.coordinates(processor.core)
        adds = event.kind is Kind.SEMAPHORE_ADD
        if not adds:  # the word may be the source of a write that has not left
            start, end = event.address, event.address + WORD_BYTES
            self._enter(here, Access(processor.now, start, end, True, [processor.now], ("word", start, event.value)))
        semaphore = self.chip.semaphores.get((here, event.address))
        if not semaphore:
            return
        signal = Signal(processor.now, processor.knowledge(), event.value, adds)
        if not adds:
            self._reset(semaphore, signal)
        elif signal.subtracts:  # it takes away what it has just waited for
            semaphore.arrive(signal)
        else:
            semaphore.on_their_way.append(signal)

    def _reset(self, semaphore: Semaphore, reset: Signal) -> None:
        processor = reset.moment.processor
        for signal in semaphore.on_their_way:
            if signal.can_be_lost_to(reset) and not processor.knows(signal.moment):
                self._note(Breach(Rule.LOSES_SIGNAL, reset.moment, signal.moment))
        if processor in semaphore.waiters:
            semaphore.reset(reset)
        else:  # it tells another processor of its core, which may still be at an earlier value
            self._signal(semaphore, reset)
        semaphore.last_reset = reset

    def _request(self, processor: Processor, request: NocRequest) -> None:
        sender = self._senders[processor]
        if linked := sender.broken_link(request):
            self._note(Breach(Rule.BREAKS_LINK, processor.now, linked.moment))
        here = self.chip.coordinates(processor.core)
        transfer = _transfer(processor.now, self.chip.record.reached_by(request, here))
        # Below its buffers, all that a core reads of its own L1 is the firmware's block of zeros.
        if request.is_read and request.remote_core == here and request.remote_end <= self.chip.record.start_of_buffers:
            transfer.local.content = "zeros"
        sender.send(transfer)
        self._enter(here, transfer.local)

        for there, access in transfer.remote.items():
            semaphore = self.chip.semaphores.get((there, request.remote_address)) if request.may_signal else None
            if semaphore:
                adds = not request.is_write
                proof = sender.proof_of(transfer)
                self._signal(semaphore, Signal(processor.now, processor.knowledge(), request.value, adds, proof))
            elif request.is_read or request.is_write:
                self._enter(there, access)
                if request.is_write:
                    self._data_writes[processor.now] = transfer

    def _signal(self, semaphore: Semaphore, signal: Signal) -> None:
        reset = semaphore.last_reset
        if reset and signal.can_be_lost_to(reset) and not signal.moment.processor.knows(reset.moment):
            self._note(Breach(Rule.LOSES_SIGNAL, reset.moment, signal.moment))
        semaphore.on_their_way.append(signal)

    def _enter(self, coordinates: int, access: Access) -> None:
        """Enter an access in a memory, and note each earlier one that it races with."""
        processor = access.moment.processor
        for earlier in self.chip.memories[coordinates].enter(access):
            if _hardware_orders(earlier, access):
                continue
            other = earlier.moment.processor
            buffer = self.chip.buffer_at(coordinates, max(access.start, earlier.start))
            if other is processor:
                self._note(Breach(_rule_for(earlier), access.moment, earlier.moment, buffer))
            elif processor.knows(earlier.moment):  # the other has announced a transfer that was still in flight
                self._note(Breach(_rule_for(earlier), processor.last_heard_of(other), earlier.moment, buffer))
            else:
                self._note(Breach(Rule.UNORDERED, access.moment, earlier.moment, buffer))

    def _note(self, breach: Breach) -> None:
        self._breaches.setdefault((breach.rule, line_of(breach.moment), line_of(breach.earlier)), breach)


def _transfer(moment: Moment, reached: list[int]) -> Transfer:
    """Describe the request of this moment, which reaches the cores or the bank of these coordinates."""
    request = moment.event
    start, end = request.remote_address, request.remote_end
    if request.is_read:
        local_content: Hashable = ("copy", request.remote_core, start - request.start)
        remote_content = None
    else:
        local_content = ("word", request.start, request.value)  # a semaphore may be set again to what is being sent
        remote_content = ("written", start, end, request.value)
        if WORD_BYTES < request.bytes <= SIGNAL_BYTES:  # the record has only its first word
            remote_content = None
    local = Access(moment, request.start, request.end, request.is_read, [], local_content)
    remote = {there: Access(moment, start, end, not request.is_read, [], remote_content) for there in reached}
    return Transfer(moment, request, local, remote)


def _rule_for(unfinished: Access) -> Rule:
    """Name the rule that is broken by not waiting for this end of a transfer."""
    if unfinished.moment.event.is_read:
        return Rule.BEFORE_READ_LANDED
    return Rule.BEFORE_WRITE_LANDED if unfinished.writes else Rule.BEFORE_WRITE_LEFT


def _hardware_orders(earlier: Access, later: Access) -> bool:
    """Whether two accesses keep their order with no wait between them."""
    if earlier.moment == later.moment:  # a copy onto itself
        return True
    first, second = earlier.moment.processor, later.moment.processor
    if first.log.role == second.log.role == "compute":
        return True  # by the destination registers, or else by the rules on pages
    events = (earlier.moment.event, later.moment.event)
    are_writes = (
        earlier.writes and later.writes and all(isinstance(event, NocRequest) and event.is_write for event in events)
    )
    return first is second and are_writes and route_of(events[0]) == route_of(events[1])


def _is_a_throttle(moment: Moment) -> bool:
    """A call that starts a read may first poll its transaction's counter, only to keep it from overflowing."""
    barrier = moment.event
    if barrier.awaited is not Awaited.TRANSACTION_LANDED or not barrier.site or "barrier" in barrier.site.code:
        return False
    following = moment.processor.log.events[moment.position + 1 : moment.position + 2]
    return any(isinstance(event, NocRequest) and event.is_read and event.site == barrier.site for event in following)
