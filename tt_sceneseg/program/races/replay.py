"""Plays a record's events in an order that their waits allow, and notes each breach of a rule."""

from collections.abc import Hashable

from tt_sceneseg.program.instrument.events import (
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
from tt_sceneseg.program.races.memory import Access
from tt_sceneseg.program.races.processors import Moment, Processor
from tt_sceneseg.program.races.semaphores import WORD_RANGE, Semaphore, Signal
from tt_sceneseg.program.races.transfers import Sender, Transfer, route_of

SIGNAL_BYTES = 16  # a longer write is never taken for a semaphore's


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
            self._check_the_end()

    @property
    def breaches(self) -> list[Breach]:
        return list(self._breaches.values())

    def _play(self) -> None:
        running = self.chip.processors
        while running := [processor for processor in running if not processor.has_ended]:
            steps = sum(map(self._advance, running))
            if not (steps or self._release_a_packer(running)):
                return

    def _advance(self, processor: Processor) -> int:
        """Play a processor's events until it must wait. Return how many."""
        start = processor.position
        while not processor.has_ended and self._step(processor):
            processor.position += 1
        return processor.position - start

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
            case OnSemaphore():
                return self._on_semaphore(processor, event)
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
        self._touch_pages(processor, event, buffer.form.is_tensor)
        if event.kind is Kind.PUSH:
            buffer.push(processor, event.pages)
        elif event.kind is Kind.POP:
            buffer.pop(processor, event.pages)
        return True

    def _use_registers(self, processor: Processor) -> None:
        if processor not in self._holding_registers:
            self._note(Breach(Rule.DOES_NOT_TAKE_REGISTERS, processor.now))

    def _touch_pages(self, processor: Processor, event: OnPages, is_tensor: bool) -> None:
        """A push stands for whatever reads the pages next, and a pop for whatever fills them again.

        So a race shows even where that is done through a pointer, or not at this size. A tensor's shard is different:
        its pushes and pops may be mere signals.
        """
        if is_tensor and event.kind in (Kind.PUSH, Kind.POP):
            return
        here = self.chip.coordinates(processor.core)
        if event.kind is Kind.POP:
            for earlier in self.chip.memories[here].unfinished_reads(processor, event.start, event.end):
                self._note(Breach(_rule_for(earlier), processor.now, earlier.moment, event.buffer))
            return
        self._enter(here, Access(processor.now, event.start, event.end, event.kind is Kind.PACK, [processor.now]))

    def _on_semaphore(self, processor: Processor, event: OnSemaphore) -> bool:
        here = self.chip.coordinates(processor.core)
        semaphore = self.chip.semaphores.get((here, event.address))
        if event.kind in (Kind.SEMAPHORE_WAIT, Kind.SEMAPHORE_WAIT_MIN):
            assert semaphore
            return semaphore.wait(processor, event)

        adds = event.kind is Kind.SEMAPHORE_ADD
        start, end = event.address, event.address + WORD_BYTES
        content = ("word", start, event.value)
        if not adds:  # the word may be the source of a write that has not left
            self._enter(here, Access(processor.now, start, end, True, [processor.now], content))
        if not semaphore:
            return True
        signal = Signal(processor.now, processor.knowledge(), event.value, adds)
        if not adds:
            self._reset(semaphore, signal)
        elif event.value >= WORD_RANGE // 2:  # it takes away what it has just waited for
            semaphore.arrive(signal)
        else:
            semaphore.on_their_way.append(signal)
        return True

    def _reset(self, semaphore: Semaphore, reset: Signal) -> None:
        for signal in semaphore.on_their_way:
            if signal.can_be_lost_to(reset) and not reset.moment.processor.knows(signal.moment):
                self._note(Breach(Rule.LOSES_SIGNAL, reset.moment, signal.moment))
        semaphore.reset(reset)

    def _request(self, processor: Processor, request: NocRequest) -> None:
        sender = self._senders[processor]
        if linked := sender.broken_link(request):
            self._note(Breach(Rule.BREAKS_LINK, processor.now, linked.moment))
        here = self.chip.coordinates(processor.core)
        transfer = _transfer(processor.now, self.chip.reached_by(request, here))
        sender.send(transfer)
        self._enter(here, transfer.local)

        may_signal = not request.is_read and request.bytes <= SIGNAL_BYTES
        for there, access in transfer.remote.items():
            semaphore = self.chip.semaphores.get((there, request.remote_address)) if may_signal else None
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

    def _check_the_end(self) -> None:
        for write in self._data_writes.values():
            self._check_announcement(write)
        for write in self._changed_sources:
            self._check_source(write)
        for processor, sender in self._senders.items():
            for linked in sender.open_links.values():
                self._note(Breach(Rule.LEAVES_LINK_OPEN, None, linked.moment))
            for transfer in sender.unfinished(processor):
                self._note(Breach(Rule.ENDS_TOO_EARLY, None, transfer.moment))

    def _check_announcement(self, write: Transfer) -> None:
        """A core that has heard of a write into its buffers must know that it has landed. It may use a pointer."""
        if write.request.remote_address >= self.chip.record.end_of_buffers:
            return
        sender = write.moment.processor
        for there, access in write.remote.items():
            receivers = [processor for processor in self.chip.processors_at[there] if processor.core != sender.core]
            if any(receiver.knows_any(access.over_by) for receiver in receivers):
                continue
            for receiver in receivers:
                if receiver.knows(write.moment):
                    self._note(Breach(Rule.BEFORE_WRITE_LANDED, receiver.last_heard_of(sender), write.moment))

    def _check_source(self, write: Transfer) -> None:
        """A source has changed. If another core writes there, that may be its answer, which the other rules judge."""
        source = write.local
        core = write.moment.processor.core
        here = self.chip.coordinates(core)
        for other in self._data_writes.values():
            target = other.remote.get(here)
            if (
                target
                and other.moment.processor.core != core
                and target.start < source.end
                and source.start < target.end
            ):
                return
        if source.start >= self.chip.record.start_of_buffers:  # below lie the firmware's own words
            self._note(Breach(Rule.CHANGES_SOURCE, None, write.moment, self.chip.buffer_at(here, source.start)))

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
    following = moment.processor.log.events[moment.position + 1 : moment.position + 2]
    is_in_the_call = any(event.kind is Kind.REQUEST and event.site == barrier.site for event in following)
    return barrier.awaited is Awaited.TRANSACTION_LANDED and barrier.site is not None and is_in_the_call
