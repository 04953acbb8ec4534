"""One processor's transfers in flight, and the order that the NoC keeps among them.

These are the guarantees of Tenstorrent's ISA documentation, `NoC/Ordering.md`. Requests on one virtual channel leave in
order. Writes that also have the same destination land in order. An atomic increment can take effect before them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tt_sceneseg.program.instrument.events import Barrier, Flag, NocRequest
from tt_sceneseg.program.races.memory import Access
from tt_sceneseg.program.races.processors import Moment, Processor


class Channel(NamedTuple):
    """The way by which a request leaves its core."""

    noc: int
    virtual_channel: int


class Route(NamedTuple):
    """A channel and a destination."""

    channel: Channel
    remote_core: int
    is_multicast: bool


def route_of(request: NocRequest) -> Route:
    channel = Channel(request.noc, request.flags & Flag.CHANNEL)
    return Route(channel, request.remote_core, bool(request.flags & Flag.MULTICAST))


@dataclass(eq=False, slots=True)
class Transfer:
    """A request, with the bytes that it touches at both ends."""

    moment: Moment
    request: NocRequest
    local: Access  # a read's target, or a write's source
    remote: dict[int, Access]  # by the coordinates of each core or bank that it reaches

    def has_left(self, moment: Moment) -> None:
        self.local.over_by.append(moment)

    def has_landed(self, moment: Moment) -> None:
        for access in (self.local, *self.remote.values()):
            access.over_by.append(moment)


class Queue:
    """Writes that keep their order. Whoever sees one of them knows as much of those before it."""

    def __init__(self) -> None:
        self.writes: list[Transfer] = []
        self._seen: dict[Processor, int] = {}

    def newly_seen(self, processor: Processor, count: int) -> list[Transfer]:
        """Return those of the first `count` writes that the processor has not seen before."""
        seen = self._seen.get(processor, 0)
        self._seen[processor] = max(seen, count)
        return self.writes[seen:count]


class Proof(NamedTuple):
    """What the arrival of a semaphore's request proves of the writes before it."""

    transfer: Transfer
    channel: Queue
    have_left: int  # so many of the channel's writes
    route: Queue
    have_landed: int  # so many of the route's

    def give_to(self, processor: Processor, coordinates: int) -> None:
        """The processor, on the core of these coordinates, has seen the request arrive."""
        for write in self.channel.newly_seen(processor, self.have_left):
            write.has_left(processor.now)
        for transfer in (self.transfer, *self.route.newly_seen(processor, self.have_landed)):
            if coordinates in transfer.remote:
                transfer.remote[coordinates].over_by.append(processor.now)


class Sender:
    """The NoC as one processor uses it."""

    def __init__(self) -> None:
        self.unacknowledged: list[Transfer] = []
        self.open_links: dict[int, Transfer] = {}  # by NoC, a linked request that nothing has followed yet
        self._unflushed: list[Transfer] = []
        self._queues: dict[Channel | Route, Queue] = defaultdict(Queue)

    def broken_link(self, request: NocRequest) -> Transfer | None:
        """Return the linked request before this one, if this one takes another route."""
        linked = self.open_links.get(request.noc)
        return linked if linked and route_of(linked.request) != route_of(request) else None

    def send(self, transfer: Transfer) -> None:
        request = transfer.request
        self.unacknowledged.append(transfer)
        self.open_links.pop(request.noc, None)
        if request.flags & Flag.LINKED:
            self.open_links[request.noc] = transfer
        if request.is_write:
            self._unflushed.append(transfer)
            route = route_of(request)
            self._queues[route.channel].writes.append(transfer)
            self._queues[route].writes.append(transfer)

    def proof_of(self, transfer: Transfer) -> Proof:
        """Return what the arrival of the request that was sent last will prove."""
        route = route_of(transfer.request)
        on_channel = self._queues[route.channel]
        on_route = self._queues[route]
        have_landed = len(on_route.writes) if transfer.request.is_write else 0
        return Proof(transfer, on_channel, len(on_channel.writes), on_route, have_landed)

    def pass_barrier(self, barrier: Barrier, moment: Moment) -> None:
        for transfer in _take_awaited(self._unflushed, barrier):
            transfer.has_left(moment)
        if not barrier.is_flush:
            for transfer in _take_awaited(self.unacknowledged, barrier):
                transfer.has_landed(moment)

    def unfinished(self, processor: Processor) -> Iterator[Transfer]:
        """Yield the transfers that may outlast the processor's kernel, which has ended."""
        for transfer in self.unacknowledged:
            if not _is_over_without_a_barrier(transfer, processor):
                yield transfer


def _take_awaited(transfers: list[Transfer], barrier: Barrier) -> list[Transfer]:
    """Remove the transfers that the barrier waits for, and return them."""
    awaited = [transfer for transfer in transfers if barrier.awaits(transfer.request)]
    if awaited:
        transfers[:] = [transfer for transfer in transfers if not barrier.awaits(transfer.request)]
    return awaited


def _is_over_without_a_barrier(transfer: Transfer, sender: Processor) -> bool:
    """The firmware asks that a kernel's writes have left, and that its increments have been answered.

    The next program needs the writes to have landed too, which a receiver may have seen.
    """
    request = transfer.request
    landings = [moment for access in transfer.remote.values() for moment in access.over_by]
    if request.is_write:
        return sender.knows_any(transfer.local.over_by) and (request.is_posted or bool(landings))
    return not request.is_read and sender.knows_any(landings)
