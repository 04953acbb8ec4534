"""Made-up runs in a results folder, for the tests of what is shown of them."""

from datetime import datetime, timedelta, timezone

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.rows import VERSION

FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=timezone.utc)
ROW = {
    "schema_version": VERSION,
    "run_complete": True,
    "backend": "card",
    "host": "lab",
    "seed": 0,
    "selection": "all",
    "probe": "mine",
    "case": "small",
    "variant": "kernel",
    "status": "passed",
    "attempts": 1,
    "time_unit": "ns",
    "reproduce": "tt-sceneseg run --probe mine.py",
}


def store(folder, rows, night=0, **in_every_row):
    """Store a run whose rows differ from ROW in the given columns, and give its review."""
    started = FIRST_NIGHT + timedelta(days=night)
    run = {"run_id": f"{started:%Y%m%dT%H%M%SZ}-abcdef", "started_at": started}
    tables.create(folder)
    tables.save(folder, "cases", run["run_id"], [ROW | run | in_every_row | row for row in rows])
    return Review.of(folder, run["run_id"])


def timed_pair(speedup, **in_both):
    """Give the rows of `stock` and of a `kernel` that is so many times faster."""
    stock = {"variant": "stock", "time": 1e5, "speedup": 1.0}
    kernel = {"time": 1e5 / speedup, "speedup": speedup}
    return [stock | in_both, kernel | in_both]
