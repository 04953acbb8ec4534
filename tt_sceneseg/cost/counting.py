"""Counts a custom launch's work from its record."""

from tt_sceneseg.cost.work import CUSTOM, Estimate, Work
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.program.instrument.events import LaunchRecord, Operation, Tiles, Vector


def work_of(record: LaunchRecord, modelled: Estimate) -> Work:
    """Add up what the processors really did. A multicast counts once. `modelled` is the time of its kernels."""
    requests = [request for _log, request in record.requests()]
    events = [event for log in record.logs for event in log.events]
    products = [event for event in events if isinstance(event, Tiles) and event.operation is Operation.MATRIX_PRODUCT]
    return Work(
        op="Program",
        kind=CUSTOM,
        cores=len(record.cores),
        macs=sum(event.tiles for event in products) * TILE**3,
        passes=min((event.passes for event in products), default=1),
        dram_bytes=sum(request.bytes for request in requests if request.in_dram),
        bytes=sum(request.bytes for request in requests),
        pages=len(requests),
        vector_cycles=sum(event.cycles for event in events if isinstance(event, Vector)),
        transfers=len(requests),
        modelled=modelled,
    )
