"""Timelines in Chrome's Trace Event Format, which ui.perfetto.dev opens. A core is a process, and has five threads."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from tt_sceneseg.cost.cycles.costs import CLOCK_GHZ
from tt_sceneseg.cost.cycles.timeline import Span, Timeline, Track
from tt_sceneseg.program.instrument.events import Core

MAX_CORES = 4
MAX_SPANS = 20_000  # of one processor; later ones are left out
PIPELINE = ("reader", "unpacker", "math", "packer", "writer")

TraceEvent = dict[str, Any]


def trace_events(timelines: Mapping[str, Timeline], cores: list[Core]) -> list[TraceEvent]:
    """Return the events of these cores. Each timeline's key says what kind of time it has."""
    events: list[TraceEvent] = []
    process_ids = count(1)
    for kind_of_time, timeline in timelines.items():
        for core in cores:
            events += _of_core(timeline, core, kind_of_time, next(process_ids))
    return events


def cores_to_show(timeline: Timeline) -> list[Core]:
    """The core that ends last comes first, and then those that it has waited for."""
    on_critical_path = (span.track.core for span in timeline.critical_path())
    return list(dict.fromkeys([*on_critical_path, *(track.core for track in timeline.tracks)]))[:MAX_CORES]


def _of_core(timeline: Timeline, core: Core, kind_of_time: str, process: int) -> Iterator[TraceEvent]:
    yield {
        "ph": "M",
        "name": "process_name",
        "pid": process,
        "tid": 0,
        "args": {"name": f"core {core}, {kind_of_time}"},
    }
    for number, processor in enumerate(PIPELINE, 1):
        track = Track(core, processor)
        if track not in timeline.tracks:
            continue
        ids = {"pid": process, "tid": 10 * process + number}
        yield {"ph": "M", "name": "thread_name", **ids, "args": {"name": processor}}
        for span in timeline.joined(track)[:MAX_SPANS]:
            yield _of_span(span) | ids


def _of_span(span: Span) -> TraceEvent:
    """Times are in microseconds. Each is a whole number of nanoseconds, so that neighbours never overlap."""
    start_ns = round(span.start / CLOCK_GHZ)
    end_ns = round(span.end / CLOCK_GHZ)
    return {
        "ph": "X",
        "name": span.name,
        "cat": span.activity.name.lower(),
        "ts": start_ns / 1000,
        "dur": (end_ns - start_ns) / 1000,
        "args": {"line": span.place, "code": span.site.code} if span.site else {},
    }
