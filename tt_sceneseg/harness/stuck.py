"""Which cores are stuck, and what each processor waits for, from the watcher's log."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from tt_sceneseg.program.instrument.builds import SITES_FILE

LOG = Path("generated", "watcher", "watcher.log")
PROCESSORS = ("writer", "reader", "compute (unpack)", "compute (math)", "compute (pack)")  # BRISC, NCRISC, TRISC 0 to 2
CORE = re.compile(r"worker core\(x= *(\d+),y= *(\d+)\).*?: +((?:[\w@-]+, *){4}[\w@-]+) +rmsg:(\w)")
RESTING = {"GW", "W", "D", "X", "NTW", "I", "KD"}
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
TAIL_BYTES, SHOWN = 400_000, 4


def explain(folder: Path) -> str | None:
    """`folder` is a worker's. None if it ran without the watcher, or no core was busy."""
    sites: dict[str, str] = {}
    try:
        with (folder / LOG).open("rb") as log:
            log.seek(max(0, log.seek(0, 2) - TAIL_BYTES))
            text = log.read().decode(errors="replace")
    except OSError:
        return None
    with suppress(OSError, ValueError):
        sites = json.loads((folder / SITES_FILE).read_text())
    found = CORE.findall(text)
    # Under fast dispatch, the cores that the host itself launched are the dispatcher's, and are always busy.
    launcher = "D" if any(by == "D" for *_, by in found) else "H"
    latest = {f"({x},{y})": waypoints for x, y, waypoints, by in found if by == launcher}
    cores = defaultdict(list)  # by what their processors do
    for core, waypoints in latest.items():
        doing = [
            f"the {name} " + (f"waits at {sites[at]}" if at in sites else WAYPOINTS.get(at, f"is at waypoint {at}"))
            for name, at in zip(PROCESSORS, re.split(r", *", waypoints), strict=True)
            if at not in RESTING
        ]
        if doing:
            cores[", ".join(doing)].append(core)
    lines = [f"on {_listed(its)}, {doing}" for doing, its in cores.items()]
    more = f"; and {len(lines) - SHOWN} more kinds in {LOG.name}" if len(lines) > SHOWN else ""
    return "; ".join(lines[:SHOWN]) + more or None


def _listed(cores: list[str]) -> str:
    more = f" and {len(cores) - SHOWN} more" if len(cores) > SHOWN else ""
    return f"core{'s' * (len(cores) > 1)} {' '.join(cores[:SHOWN])}{more}"
