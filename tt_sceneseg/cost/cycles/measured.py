"""The timeline of a launch by its cores' own clocks. No model is involved."""

from tt_sceneseg.cost.cycles.timeline import Activity, Span, Timeline, Track
from tt_sceneseg.program.instrument.events import SEMAPHORE_WAITS, Barrier, Event, Kind, LaunchRecord, Log, OnPages

ENGINES = {"unpacker": Activity.UNPACK, "math": Activity.MATH, "packer": Activity.PACK}


def measured_timeline(record: LaunchRecord) -> Timeline:
    """Each processor's time starts with its kernel. What lies between two events is its own instructions."""
    return Timeline({Track(log.core, log.processor): _spans(log, record) for log in record.logs})


def _spans(log: Log, record: LaunchRecord) -> list[Span]:
    track = Track(log.core, log.processor)
    spans: list[Span] = []
    now = 0
    for event, (began, ended) in zip(log.events, log.clocks, strict=True):
        began = max(began, now)  # an event of gathered tiles spans those that are recorded meanwhile
        if began > now or not spans:
            spans.append(Span(track, now, began, Activity.INSTRUCTIONS, event.site))
        if ended > began:
            activity, awaited = _activity_of(event, log, record)
            spans.append(Span(track, began, ended, activity, event.site, awaited=awaited))
        now = max(began, ended)
    return spans


def _activity_of(event: Event, log: Log, record: LaunchRecord) -> tuple[Activity, str]:
    """Return what happens during an event, and what it waits for."""
    if isinstance(event, OnPages) and event.kind in (Kind.WAIT, Kind.RESERVE):
        wanted = "pages of" if event.kind is Kind.WAIT else "room in"
        return Activity.WAIT, f"{wanted} {record.buffer_name(event.buffer)}"
    if event.kind in SEMAPHORE_WAITS:
        return Activity.WAIT, "a semaphore"
    if isinstance(event, Barrier):
        return Activity.WAIT, "its transfers"
    return (ENGINES[log.processor] if event.kind is Kind.TILES else Activity.INSTRUCTIONS), ""
