"""A reader or a writer: its requests, its barriers and its semaphores."""

from collections.abc import Mapping
from functools import partial

from tt_sceneseg.cost.cycles import costs
from tt_sceneseg.cost.cycles.network import Journey, Network
from tt_sceneseg.cost.cycles.processor import Buffers, Processor
from tt_sceneseg.cost.cycles.scheduler import GivenUp, Steps, Word
from tt_sceneseg.cost.cycles.timeline import Activity, Span
from tt_sceneseg.program.instrument.events import (
    SEMAPHORE_WAITS,
    Barrier,
    Event,
    Kind,
    Log,
    NocRequest,
    OnSemaphore,
)

Place = tuple[int, int]  # a core's coordinates, and an address
Semaphores = Mapping[Place, Word]


class DataMover(Processor):
    def __init__(self, log: Log, buffers: Buffers, network: Network, semaphores: Semaphores) -> None:
        super().__init__(log, buffers)
        self._record = buffers.record
        self._scheduler = buffers.scheduler
        self._network = network
        self._semaphores = semaphores
        self._here = self._record.cores[log.core].coordinates
        self._in_flight: list[tuple[NocRequest, Journey]] = []

    def _play(self, event: Event, own_cycles: int) -> Steps:
        yield from super()._play(event, own_cycles)
        if isinstance(event, Barrier):
            self._pass_barrier(event)
        elif isinstance(event, NocRequest):
            yield self.last.end
            self._send(event)
        elif isinstance(event, OnSemaphore):
            yield self.last.end
            yield from self._on_semaphore(event)

    def _send(self, request: NocRequest) -> None:
        reached = self._record.reached_by(request, self._here)
        journey = self._network.send(request, self.last.end, self._here, reached)
        self._spend(journey.started - self.last.end, Activity.NOC, request.site)
        self._in_flight.append((request, journey))

        for there in reached if request.may_signal else ():
            if word := self._semaphores.get((there, request.remote_address)):
                signal = Span(
                    self.track, self.last.end, journey.landed, Activity.SIGNAL_LATENCY, request.site, self.last
                )
                self._scheduler.call_at(signal.end, partial(word.change, request.value, not request.is_write, signal))

    def _pass_barrier(self, barrier: Barrier) -> None:
        """The wait is put down to the last request's round trip, and what is longer than that to its queue."""
        awaited = [journey for request, journey in self._in_flight if barrier.awaits(request)]
        if awaited and barrier.is_flush:
            last = max(awaited, key=lambda journey: journey.left)
            self._spend(last.left - self.last.end, last.queue, barrier.site)
        elif awaited:
            last = max(awaited, key=lambda journey: journey.acknowledged)
            self._spend(last.acknowledged - last.round_trip - self.last.end, last.queue, barrier.site)
            is_of_reads = any(request.is_read for request, journey in self._in_flight if journey is last)
            latency = Activity.READ_LATENCY if is_of_reads else Activity.WRITE_LATENCY
            self._spend(last.acknowledged - self.last.end, latency, barrier.site)
        self._in_flight = [
            (request, journey) for request, journey in self._in_flight if journey.acknowledged > self.last.end
        ]
        self._run_instructions(costs.WAIT_CALL, barrier.site)

    def _on_semaphore(self, event: OnSemaphore) -> Steps:
        word = self._semaphores.get((self._here, event.address))
        if not word:  # nobody waits on it
            return
        if event.kind not in SEMAPHORE_WAITS:
            word.change(event.value, event.kind is Kind.SEMAPHORE_ADD, self.last)
            return
        try:
            while not event.is_over_at(word.value):
                yield word
        except GivenUp:
            word.was_given_up = True
            return
        self._wait_until(word.changed_by, "a semaphore", event.site)
        self._run_instructions(costs.WAIT_CALL, event.site)
