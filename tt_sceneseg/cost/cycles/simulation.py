"""Makes the timeline of a recorded launch."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tt_sceneseg.cost.cycles.compute import Math, Packer, Pipeline, Unpacker, tiles_through_the_unpacker
from tt_sceneseg.cost.cycles.data_movement import DataMover, Place, Semaphores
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
    timeline, unsignalled = _run(record, frozenset(doubled), dram_share, ignored=set())
    if unsignalled:  # an abandoned wait ended last of all, and met stale queues. So run again without those waits
        timeline, _none = _run(record, frozenset(doubled), dram_share, ignored=unsignalled)
    return replace(timeline, has_lost_a_wait=timeline.has_lost_a_wait or bool(unsignalled))


def _run(
    record: LaunchRecord, doubled: frozenset[int], dram_share: float, ignored: set[Place]
) -> tuple[Timeline, set[Place]]:
    """Return a timeline in which nobody waits on the `ignored` semaphores, and the others whose waits nothing ends."""
    scheduler = Scheduler()
    buffers = Buffers(record, scheduler, doubled)
    network = Network(dram_share)
    semaphores = {place: word for place, word in _semaphores(record, scheduler).items() if place not in ignored}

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
    return Timeline(tracks, has_lost_a_wait), {place for place, word in semaphores.items() if word.was_given_up}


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
