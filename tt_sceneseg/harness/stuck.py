"""Which cores are stuck, and what each processor waits for, from the watcher's log."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tt_sceneseg.program.instrument.builds import SITES_FILE
from tt_sceneseg.system import files

LOG = Path("generated", "watcher", "watcher.log")
PROCESSORS = ("writer", "reader", "compute (unpack)", "compute (math)", "compute (pack)")  # BRISC, NCRISC, TRISC 0 to 2
# A core's line in the log: its place, the waypoints of its five processors, and who launched its program.
CORE = re.compile(r"worker core\(x= *(\d+),y= *(\d+)\).*?: +((?:[\w@-]+, *){4}[\w@-]+) +rmsg:(\w)")
RESTING = {"GW", "W", "D", "X", "NTW", "I", "KD"}  # the waypoints of a processor that is not in a kernel
WAYPOINTS = {
    "CWFW": "waits for pages of a circular buffer",
    "CRBW": "waits for room in a circular buffer",
    "NRBW": "waits at a read barrier",
    "NWBW": "waits at a write barrier",
    "NABW": "waits at an atomic barrier",
    "NSW": "waits for a semaphore",
    "NSMW": "waits for a semaphore",
    "NSDW": "waits for a semaphore",
    "K": "is in its kernel, at no call that waits",
}
BY_DISPATCHER, BY_HOST = "D", "H"  # who launched a core's program
LOG_BYTES = 400_000
SHOWN = 4  # cores in a list, and lists in a message


def explain(folder: Path) -> str | None:
    """Say where the busy cores wait. It is None if the worker in this folder had no watcher, or no core was busy."""
    log = files.end_of(folder / LOG, LOG_BYTES)
    sites: dict[str, str] = {}  # the source line of each waypoint
    with suppress(OSError, ValueError):
        sites = json.loads((folder / SITES_FILE).read_text())
    cores_doing = defaultdict(list)
    for core, waypoints in _latest_waypoints(log).items():
        busy = [
            f"the {processor} {_at(waypoint, sites)}"
            for processor, waypoint in zip(PROCESSORS, waypoints, strict=True)
            if waypoint not in RESTING
        ]
        if busy:
            cores_doing[", ".join(busy)].append(core)
    lines = [f"on {_listed(cores)}, {doing}" for doing, cores in cores_doing.items()]
    if len(lines) > SHOWN:
        lines[SHOWN:] = [f"and {len(lines) - SHOWN} more kinds in {LOG.name}"]
    return "; ".join(lines) or None


def _latest_waypoints(log: str) -> dict[str, list[str]]:
    """The last waypoint of each processor, by core.

    Under fast dispatch, the cores that the host itself launched are the dispatcher's. They are left out.
    """
    entries = CORE.findall(log)
    is_fast_dispatch = any(launcher == BY_DISPATCHER for *_, launcher in entries)
    wanted = BY_DISPATCHER if is_fast_dispatch else BY_HOST
    return {f"({x},{y})": re.split(r", *", waypoints) for x, y, waypoints, launcher in entries if launcher == wanted}


def _at(waypoint: str, sites: Mapping[str, str]) -> str:
    if waypoint in sites:
        return f"waits at {sites[waypoint]}"
    return WAYPOINTS.get(waypoint, f"is at waypoint {waypoint}")


def _listed(cores: list[str]) -> str:
    if len(cores) == 1:
        return f"core {cores[0]}"
    more = f" and {len(cores) - SHOWN} more" if len(cores) > SHOWN else ""
    return f"cores {' '.join(cores[:SHOWN])}{more}"
