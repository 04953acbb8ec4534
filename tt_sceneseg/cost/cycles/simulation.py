"""Makes the timeline of a recorded launch."""

from collections import defaultdict
from collections.abc import Iterable

from tt_sceneseg.cost.cycles.compute import Math, Packer, Pipeline, Unpacker, tiles_through_the_unpacker
from tt_sceneseg.cost.cycles.data_movement import DataMover, Semaphores
from tt_sceneseg.cost.cycles.network import Network
from tt_sceneseg.cost.cycles.processor import Buffers, Processor
from tt_sceneseg.cost.cycles.scheduler import Count, Scheduler, Word
from tt_sceneseg.cost.cycles.timeline import Timeline
from tt_sceneseg.program.instrument.events import SEMAPHORE_WAITS, Core, LaunchRecord, Log, OnSemaphore


def simulate(record: LaunchRecord, doubled: Iterable[int] = (), dram_share: float = 1) -> Timeline:
    """Return the launch's timeline on a p150.

    The buffers of the indices in `doubled` get twice their pages. `dram_share` is for a record of only some of a
    launch's cores, and is the part of its DRAM traffic that they make.
    """
    scheduler = Scheduler()
    buffers = Buffers(record, scheduler, frozenset(doubled))
    network = Network(dram_share)
    semaphores = _semaphores(record, scheduler)

    processors: list[Processor] = []
    compute_logs: dict[Core, dict[str, Log]] = defaultdict(dict)
    for log in record.logs:
        if log.role == "compute":
            compute_logs[log.core][log.processor] = log
        else:
            processors.append(DataMover(log, buffers, network, semaphores))
    for core, logs in compute_logs.items():
        processors += _compute_processors(logs, buffers, record.cores[core].register_sections)

    for processor in processors:
        scheduler.resume_at(0, processor.steps())
    has_lost_a_wait = scheduler.run()
    tracks = {processor.track: processor.spans for processor in processors}
    return Timeline(tracks, has_lost_a_wait)


def _compute_processors(logs: dict[str, Log], buffers: Buffers, register_sections: int) -> list[Processor]:
    pipeline = Pipeline(
        asked=Count(buffers.scheduler),
        unpacked=Count(buffers.scheduler),
        filled=Count(buffers.scheduler),
        emptied=Count(buffers.scheduler),
        register_sections=register_sections,
        tiles_match=tiles_through_the_unpacker(logs["unpacker"]) == tiles_through_the_unpacker(logs["math"]),
    )
    classes = {"unpacker": Unpacker, "math": Math, "packer": Packer}
    return [classes[name](log, buffers, pipeline) for name, log in logs.items()]


def _semaphores(record: LaunchRecord, scheduler: Scheduler) -> Semaphores:
    """Make a word for each address on which a processor waits."""
    words = {}
    for log in record.logs:
        set_up = record.cores[log.core]
        for event in log.events:
            if isinstance(event, OnSemaphore) and event.kind in SEMAPHORE_WAITS:
                words[set_up.coordinates, event.address] = Word(scheduler, set_up.semaphores.get(event.address, 0))
    return words
