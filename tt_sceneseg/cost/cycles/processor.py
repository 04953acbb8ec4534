"""What all five processors have in common: their own instructions, and their calls on circular buffers."""

from dataclasses import dataclass, field

from tt_sceneseg.cost.cycles import costs
from tt_sceneseg.cost.cycles.scheduler import Count, GivenUp, Scheduler, Steps
from tt_sceneseg.cost.cycles.timeline import Activity, Span, Track
from tt_sceneseg.program.instrument.events import Event, Kind, LaunchRecord, Log, OnPages
from tt_sceneseg.program.instrument.sites import Site


@dataclass
class Buffer:
    """One circular buffer of one core."""

    name: str
    pages: int
    pushed: Count
    popped: Count


@dataclass
class Buffers:
    """Makes each buffer when it is first used."""

    record: LaunchRecord
    scheduler: Scheduler
    doubled: frozenset[int]  # the buffers that get twice their pages
    _made: dict[tuple[object, int], Buffer] = field(default_factory=dict)

    def of(self, log: Log, index: int) -> Buffer:
        if (log.core, index) not in self._made:
            form = self.record.cores[log.core].buffers.get(index)
            pages = (form.pages if form else 0) * (2 if index in self.doubled else 1)
            counts = Count(self.scheduler), Count(self.scheduler)
            self._made[log.core, index] = Buffer(self.record.buffer_name(index), pages, *counts)
        return self._made[log.core, index]


class Processor:
    """Turns one log into spans."""

    def __init__(self, log: Log, buffers: Buffers) -> None:
        self.log = log
        self.track = Track(log.core, log.processor)
        self.last = Span(self.track, 0, costs.KERNEL_START, Activity.START)
        self.spans = [self.last]
        self._buffers = buffers

    def steps(self) -> Steps:
        for event, own_cycles in zip(self.log.events, self.log.cycles, strict=True):
            yield from self._play(event, own_cycles)

    def _play(self, event: Event, own_cycles: int) -> Steps:
        """Play one event, with the processor's own instructions before it."""
        self._run_instructions(own_cycles, event.site)
        if isinstance(event, OnPages):
            yield from self._on_pages(event)

    def _run_instructions(self, cycles: float, site: Site | None) -> None:
        self._spend(cycles, Activity.INSTRUCTIONS, site)

    def _spend(self, cycles: float, activity: Activity, site: Site | None) -> None:
        if cycles > 0:
            self.last = Span(self.track, self.last.end, self.last.end + cycles, activity, site, self.last)
            self.spans.append(self.last)

    def _later(self, cycles: float, activity: Activity, site: Site | None) -> Span:
        """Return a span that follows the last one, and that does not hold this processor up."""
        return Span(self.track, self.last.end, self.last.end + cycles, activity, site, self.last)

    def _wait_until(self, other: Span | None, awaited: str, site: Site | None) -> None:
        if other and other.end > self.last.end:
            self.last = Span(self.track, self.last.end, other.end, Activity.WAIT, site, other, awaited)
            self.spans.append(self.last)

    def _wait_for(self, count: Count, value: int, awaited: str, site: Site | None) -> Steps:
        try:
            while count.value < value:
                yield count
        except GivenUp:
            return
        self._wait_until(count.reached(value), awaited, site)

    def _on_pages(self, event: OnPages) -> Steps:
        buffer = self._buffers.of(self.log, event.buffer)
        if event.kind is Kind.WAIT:
            yield from self._wait_for_pages(
                buffer.pushed, buffer.popped.value + event.pages, f"pages of {buffer.name}", event
            )
        elif event.kind is Kind.RESERVE:
            pops_needed = buffer.pushed.value + event.pages - buffer.pages
            first_new = len(self.spans)
            yield from self._wait_for_pages(buffer.popped, pops_needed, f"room in {buffer.name}", event)
            for span in self.spans[first_new:]:
                span.full_buffer = event.buffer if span.awaited else None
        elif event.kind is Kind.PUSH:
            buffer.pushed.raise_by(event.pages, self._handed_over(event.site))
        elif event.kind is Kind.POP:
            buffer.popped.raise_by(event.pages, self._handed_over(event.site))

    def _wait_for_pages(self, count: Count, value: int, awaited: str, event: OnPages) -> Steps:
        yield from self._wait_for(count, value, awaited, event.site)
        self._run_instructions(costs.WAIT_CALL, event.site)

    def _handed_over(self, site: Site | None) -> Span:
        """Return the span at whose end another processor sees a push or a pop."""
        return self.last
