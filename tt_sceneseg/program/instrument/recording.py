"""Runs a launch in the build that records, and reads its processors' logs from their L1."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.instrument import sites
from tt_sceneseg.program.instrument.builds import RecordingBuild
from tt_sceneseg.program.instrument.events import (
    EVENT,
    PROCESSORS_OF_ROLE,
    WORD_BYTES,
    BufferForm,
    Core,
    CoreSetUp,
    Kind,
    LaunchRecord,
    Log,
    coordinates_of,
    decoded,
)
from tt_sceneseg.program.instrument.kernels import Unfollowed, cores_in
from tt_sceneseg.program.instrument.settings import CHUNKS, EVENTS_IN_FIRST_CHUNK, Settings

MAX_RUNS = 64  # for one record
SEMAPHORE_BYTES = 16  # from one to the next
BUFFER_ALIGNMENT = 64
BUFFER_NAME = re.compile(r"namespace cb \{ constexpr uint32_t (\w+) = (\d+); \}")  # as `Program` declares it

Where = tuple[Core, str]  # a core, and one of its processors


class Excerpt(NamedTuple):
    """What one run has kept of a processor's events."""

    events: np.ndarray
    total: int  # of all its events, kept or not
    first_semaphore: int  # its address
    start: int  # of its kernel, by its core's clock


class Recorder:
    """Records one launch. The logs lie in the L1 that it leaves free; where that is too little, it is run again."""

    def __init__(self, build: RecordingBuild, checks_sources: bool = True, passes_waits: bool = False) -> None:
        self._build = build
        self._checks_sources = checks_sources
        self._passes_waits = passes_waits
        self._excerpts: dict[Where, list[Excerpt]] = {where: [] for where in _processors_of(build)}
        self._events_kept = 0  # of each processor, by the runs so far

    @property
    def is_complete(self) -> bool:
        return all(excerpts and excerpts[0].total <= self._events_kept for excerpts in self._excerpts.values())

    def run(self) -> None:
        """Run the launch once, and keep the events that follow those of the runs before."""
        logs = _Logs(self._build)
        self._build.run(Settings(logs.addresses(), self._events_kept, self._checks_sources, self._passes_waits))
        for where, excerpt in logs.read(self._events_kept):
            self._excerpts[where].append(excerpt)
        self._events_kept += logs.capacity

        if any(excerpts[-1].total != excerpts[0].total for excerpts in self._excerpts.values()):
            raise Unfollowed("its calls fill the free L1, and differ from run to run")
        most_events = max((excerpts[0].total for excerpts in self._excerpts.values()), default=0)
        if most_events > MAX_RUNS * logs.capacity:
            raise Unfollowed(f"a processor makes {most_events:,} calls, and the free L1 holds {logs.capacity:,}")

    def record(self) -> LaunchRecord:
        """Return what has been recorded so far."""
        import ttnn

        build = self._build
        known_sites = {
            number: site for kernel in build.kernels for number, site in sites.marked(kernel.text)[1].items()
        }
        logs = []
        for (core, processor), excerpts in self._excerpts.items():
            events = np.concatenate([excerpt.events for excerpt in excerpts])
            logs.append(
                Log(core, processor, list(decoded(events, known_sites)), events["cycles"].tolist(), _clocks(excerpts))
            )
        names = {
            int(index): f"cb::{name}" for kernel in build.kernels for name, index in BUFFER_NAME.findall(kernel.text)
        }
        first_semaphore = max((excerpts[0].first_semaphore for excerpts in self._excerpts.values()), default=0)
        start = ttnn.get_allocator_base_address(build.launch.device, ttnn.BufferType.L1)
        return LaunchRecord(
            logs,
            _set_ups(build, first_semaphore),
            start,
            start + buffer_bytes(build.program),
            names,
        )


class _Logs:
    """The L1 for one run's logs. Each chunk is a tensor with a shard on every core of the launch."""

    def __init__(self, build: RecordingBuild) -> None:
        self._wanted = _processors_of(build)
        self._core_set = build.core_set
        processors = dict.fromkeys(processor for _core, processor in self._wanted)

        device = build.launch.device
        slots = free_l1(build) // max(len(processors), 1) // EVENT.itemsize
        sizes = [EVENTS_IN_FIRST_CHUNK << index for index in range(CHUNKS)]
        while sum(sizes) > slots:
            sizes.pop()
        if not sizes:
            raise Unfollowed("it leaves no L1 free for a record of its calls")
        self.capacity = sum(sizes) - 1  # the first slot is the summary's
        self._chunks = {processor: [self._allocate(device, size) for size in sizes] for processor in processors}

    def addresses(self) -> dict[str, list[int]]:
        return {processor: [chunk.buffer_address() for chunk in chunks] for processor, chunks in self._chunks.items()}

    def read(self, first_event: int) -> Iterator[tuple[Where, Excerpt]]:
        """Wait for the run, and give each processor's events. Only the chunks that hold any are read."""
        row_of_core = {core: row for row, core in enumerate(cores_in(self._core_set))}
        for processor, (first_chunk, *other_chunks) in self._chunks.items():
            rows = {core: row_of_core[core] for core, wanted in self._wanted if wanted == processor}
            slots = _events_in(first_chunk)
            summaries = slots[list(rows.values()), 0]
            if (summaries["kind"] != Kind.SUMMARY).any():
                raise Unfollowed("it writes over the record of its calls, in L1 that is not its own")
            for chunk in other_chunks:
                if summaries["word0"].max() >= first_event + slots.shape[1]:
                    slots = np.hstack([slots, _events_in(chunk)])
            for (core, row), summary in zip(rows.items(), summaries, strict=True):
                total = int(summary["word0"])
                kept = max(total - first_event, 0)
                yield (
                    (core, processor),
                    Excerpt(slots[row, 1:][:kept], total, int(summary["word1"]), int(summary["word2"])),
                )

    def _allocate(self, device: Any, events: int) -> Tensor:
        import ttnn

        words = events * EVENT.itemsize // WORD_BYTES
        shards = ttnn.ShardSpec(self._core_set, [1, words], ttnn.ShardOrientation.ROW_MAJOR)
        memory = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, shards)
        shape = ttnn.Shape([self._core_set.num_cores(), words])
        return ttnn.allocate_tensor_on_device(shape, ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT, device, memory)


def buffer_bytes(program: Any) -> int:
    """Return how much of the lowest L1 the program's circular buffers take at most."""
    ends: Counter[Core] = Counter()
    for buffer in program.cbs:
        if buffer.has_buffer() or buffer.has_global_circular_buffer():
            continue
        cores = cores_in(buffer.core_ranges)
        start = max((ends[core] for core in cores), default=0)  # it has the same address on all its cores
        for core in cores:
            ends[core] = start + buffer.total_size + -buffer.total_size % BUFFER_ALIGNMENT
    return max(ends.values(), default=0)


def free_l1(build: RecordingBuild) -> int:
    """Return the bytes between the circular buffers, which grow upwards, and the tensors, which grow downwards."""
    import ttnn

    view = ttnn.get_memory_view(build.launch.device, ttnn.BufferType.L1)
    taken = [int(block["address"]) for block in view.block_table if block["allocated"] == "yes"]
    return max(min(taken, default=view.total_bytes_per_bank) - buffer_bytes(build.program), 0)


def _clocks(excerpts: list[Excerpt]) -> list[tuple[int, int]]:
    """Return when each event began and ended, from its kernel's start. The clock has 32 bits, and may wrap."""
    began = np.concatenate([excerpt.events["began"] - np.uint32(excerpt.start) for excerpt in excerpts])
    ended = np.concatenate([excerpt.events["ended"] - np.uint32(excerpt.start) for excerpt in excerpts])
    return list(zip(began.tolist(), ended.tolist(), strict=True))


def _events_in(chunk: Tensor) -> np.ndarray:
    """Read a chunk, as an array of events with a row for each core."""
    import ttnn

    return np.ascontiguousarray(ttnn.from_device(chunk).to_numpy()).view(EVENT)


def _processors_of(build: RecordingBuild) -> list[Where]:
    return [
        (core, processor)
        for kernel in build.kernels
        for core in kernel.cores
        for processor in PROCESSORS_OF_ROLE[kernel.role]
    ]


def _set_ups(build: RecordingBuild, first_semaphore: int) -> dict[Core, CoreSetUp]:
    """Read from the descriptor how each core that has a kernel starts."""
    import ttnn

    set_ups = {}
    for core in sorted({core for kernel in build.kernels for core in kernel.cores}):
        on_noc = build.launch.device.worker_core_from_logical_core(ttnn.CoreCoord(*core))
        set_ups[core] = CoreSetUp(coordinates_of(on_noc.x, on_noc.y))

    def set_ups_for(descriptor: Any) -> list[CoreSetUp]:
        return [set_ups[core] for core in cores_in(descriptor.core_ranges) if core in set_ups]

    for buffer in build.program.cbs:
        forms = {
            form.buffer_index: BufferForm(buffer.total_size // form.page_size, buffer.has_buffer())
            for form in buffer.format_descriptors
        }
        for set_up in set_ups_for(buffer):
            set_up.buffers |= forms
    for semaphore in build.program.semaphores:
        for set_up in set_ups_for(semaphore):
            set_up.semaphores[first_semaphore + semaphore.id * SEMAPHORE_BYTES] = semaphore.initial_value
    for descriptor, kernel in zip(build.program.kernels, build.kernels, strict=True):
        if kernel.role == "compute":
            for set_up in set_ups_for(descriptor):
                set_up.register_sections = 1 if descriptor.config.dst_full_sync_en else 2
    return set_ups
