"""Counts a custom launch's work from its record."""

from collections import Counter
from collections.abc import Mapping

from tt_sceneseg.cost.work import CUSTOM, Estimate, Work
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.program.instrument.events import Core, LaunchRecord, Log, NocRequest, Operation, Tiles, Vector


def work_of(record: LaunchRecord, modelled: Estimate, stands_for: Mapping[Core, int] | None = None) -> Work:
    """Add up what the processors really did. A multicast counts once. `modelled` is the time of its kernels.

    If only some of the launch's cores were run, `stands_for` says for how many each of those counts.
    """
    stands_for = stands_for or dict.fromkeys(record.cores, 1)
    totals: Counter[str] = Counter()
    for log in record.logs:
        totals.update({name: count * stands_for[log.core] for name, count in _counts_of(log).items()})
    return Work(
        op="Program",
        kind=CUSTOM,
        cores=sum(stands_for.values()),
        macs=totals["products"] * TILE**3,
        passes=min((event.passes for log in record.logs for event in _products_of(log)), default=1),
        dram_bytes=totals["dram_bytes"],
        bytes=totals["bytes"],
        pages=totals["transfers"],
        vector_cycles=totals["vector_cycles"],
        transfers=totals["transfers"],
        modelled=modelled,
    )


def _counts_of(log: Log) -> dict[str, int]:
    requests = [event for event in log.events if isinstance(event, NocRequest)]
    return {
        "products": sum(event.tiles for event in _products_of(log)),
        "dram_bytes": sum(request.bytes for request in requests if request.in_dram),
        "bytes": sum(request.bytes for request in requests),
        "transfers": len(requests),
        "vector_cycles": sum(event.cycles for event in log.events if isinstance(event, Vector)),
    }


def _products_of(log: Log) -> list[Tiles]:
    return [event for event in log.events if isinstance(event, Tiles) and event.operation is Operation.MATRIX_PRODUCT]
