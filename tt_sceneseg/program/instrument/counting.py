"""Counts a launch's work from its record."""

from tt_sceneseg.cost.work import CUSTOM, Work
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.program.instrument.events import LaunchRecord, OnPages


def work_of(record: LaunchRecord) -> Work:
    """Add up what the processors really did. A multicast counts once."""
    requests = [request for _log, request in record.requests()]
    on_pages = [event for log in record.logs for event in log.events if isinstance(event, OnPages)]
    all_bytes = sum(request.bytes for request in requests)
    return Work(
        op="Program",
        kind=CUSTOM,
        cores=len(record.cores),
        macs=sum(event.products for event in on_pages) * TILE**3,
        passes=max((PASSES.get(core.fidelity or "", 1) for core in record.cores.values()), default=1),
        dram_bytes=sum(request.bytes for request in requests if request.in_dram),
        bytes=all_bytes,
        pages=max(all_bytes / TILE_BYTES["bfloat16"], sum(event.passes for event in on_pages)),
    )
