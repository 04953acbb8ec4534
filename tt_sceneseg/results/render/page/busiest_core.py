"""Draws the timeline of a launch's busiest core: a lane for each processor, coloured by what it is doing."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from tt_sceneseg.results.render import wording
from tt_sceneseg.results.render.timelines import Launch

COLUMNS = 400  # of a lane. Each shows what most of its time goes to, so a lane's size does not grow with its events
# The CSS class for each category of a trace's events.
COLOURS = {
    **dict.fromkeys(("unpack", "matrix", "math", "pack"), "compute"),
    **dict.fromkeys(("read_latency", "write_latency", "signal_latency", "noc"), "transfers"),
    "vector": "vector",
    "dram": "dram",
    "start": "launch",
    "instructions": "instructions",
    "wait": "waiting",
}

TraceEvent = dict[str, Any]


class Stretch(NamedTuple):
    """Neighbouring columns of one colour."""

    first_column: int
    columns: int
    colour: str
    title: str


class Chart(NamedTuple):
    """One core, by one kind of time."""

    title: str
    lanes: dict[str, list[Stretch]]  # by processor


class Drawing(NamedTuple):
    """A launch's part of the page."""

    probe: str
    headline: str
    details: list[str]
    length: str  # of the time axis, which its charts have in common
    charts: list[Chart]


def drawing(launch: Launch) -> Drawing:
    """Draw the estimate, and beneath it the same core as a card has measured it."""
    events = launch.trace["traceEvents"]
    titles = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    busiest, _comma, _kind_of_time = next(iter(titles.values())).rpartition(",")
    shown = {process: title for process, title in titles.items() if title.startswith(busiest)}
    length_us = max(event["ts"] + event["dur"] for event in events if event["ph"] == "X" and event["pid"] in shown)
    charts = [Chart(title, _lanes(events, process, length_us / COLUMNS)) for process, title in shown.items()]
    return Drawing(launch.probe, launch.headline, launch.details, wording.duration(1000 * length_us, "ns"), charts)


def _lanes(events: list[TraceEvent], process: int, column_us: float) -> dict[str, list[Stretch]]:
    threads = [event for event in events if event["name"] == "thread_name" and event["pid"] == process]
    lanes = {}
    for thread in threads:
        spans = [event for event in events if event["ph"] == "X" and event["tid"] == thread["tid"]]
        lanes[thread["args"]["name"]] = list(_stretches(spans, column_us))
    return lanes


def _stretches(spans: list[TraceEvent], column_us: float) -> Iterator[Stretch]:
    times: list[Counter[tuple[str, str]]] = [Counter() for _ in range(COLUMNS)]  # by colour and title
    for span in spans:
        start = span["ts"] / column_us
        end = (span["ts"] + span["dur"]) / column_us
        look = (COLOURS[span["cat"]], f"{span['name']} {span['args'].get('line', '')}".strip())
        for column in range(int(start), min(int(end) + 1, COLUMNS)):
            times[column][look] += min(end, column + 1) - max(start, column)

    first_column = 0
    for look, alike in groupby(max(time, key=time.__getitem__, default=("", "")) for time in times):
        columns = len(list(alike))
        if any(look):
            yield Stretch(first_column, columns, *look)
        first_column += columns
