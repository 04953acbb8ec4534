"""Says where a launch's time goes, and what would help."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tt_sceneseg.cost.cycles.costs import CLOCK_GHZ
from tt_sceneseg.cost.cycles.timeline import Activity, Timeline
from tt_sceneseg.program.instrument.events import LaunchRecord

LINES_SHOWN = 4
LEAST_SHOWN = 0.05  # of the launch's time
LEAST_WAIT_SHOWN = 0.2
LEAST_ADVISED_ON = 0.2
LEAST_GAIN = 0.05  # from deeper buffers

BOUNDS = {
    "launch": [Activity.START],
    "compute": [Activity.UNPACK, Activity.MATRIX, Activity.PACK],
    "vector": [Activity.VECTOR],
    "dram": [Activity.DRAM],
    "transfers": [Activity.READ_LATENCY, Activity.WRITE_LATENCY, Activity.SIGNAL_LATENCY, Activity.NOC],
}
ADVICE = {
    Activity.UNPACK: "use each unpacked tile more often, as larger blocks of a matmul do, or a narrower type",
    Activity.MATRIX: "use a lower fidelity, or more cores",
    Activity.VECTOR: "use a cheaper form of the function, or more cores",
    Activity.PACK: "keep sums in the destination registers, and fill those with more tiles at a time",
    Activity.READ_LATENCY: "start more reads before each barrier",
    Activity.WRITE_LATENCY: "start more writes before each barrier, or flush in the loop and end with one barrier",
    Activity.SIGNAL_LATENCY: "hand over more data with each signal",
    Activity.NOC: "move fewer bytes through this core, or share them between both NoCs",
    Activity.DRAM: "move fewer bytes of DRAM: keep tensors in L1, use a narrower type, or read once and multicast",
}
ADVICE_ON_INSTRUCTIONS = {
    "transfers": "make fewer and larger transfers, or work out their addresses outside the loop",
    "compute": "handle more tiles with each wait, and move init calls out of the loop",
}

WithDoubled = Callable[[set[int]], Timeline]  # simulates the launch with these buffers twice as deep


class Cost(NamedTuple):
    """One kind of time on the critical path."""

    processor: str
    activity: Activity
    place: str

    @property
    def bound(self) -> str:
        """What it counts towards in the column `bound`."""
        if self.activity is Activity.INSTRUCTIONS:
            return "transfers" if self.processor in ("reader", "writer") else "compute"
        return next(bound for bound, activities in BOUNDS.items() if self.activity in activities)


def critical_costs(timeline: Timeline) -> Counter[Cost]:
    """Return the cycles of the critical path, by processor, activity and line."""
    cycles: Counter[Cost] = Counter()
    for span in timeline.critical_path():
        if span.activity is not Activity.WAIT:
            cycles[Cost(span.track.processor, span.activity, span.place)] += round(span.cycles)
    return cycles


def bound_of(timeline: Timeline) -> str:
    """Return what most of the launch's time goes to."""
    cycles: Counter[str] = Counter()
    for cost, its_cycles in critical_costs(timeline).items():
        cycles[cost.bound] += its_cycles
    return max(cycles, key=lambda bound: cycles[bound])


def microseconds(cycles: float) -> str:
    """Give a time with three digits, or in whole microseconds if it has more."""
    time = cycles / CLOCK_GHZ / 1000
    return f"{time:,.0f} µs" if time >= 100 else f"{time:.3g} µs"


def sentences(record: LaunchRecord, core_count: int, timeline: Timeline, with_doubled: WithDoubled) -> Iterator[str]:
    """Yield the launch's estimated time, and then the details."""
    cores = "1 core" if core_count == 1 else f"{core_count} cores"
    yield f"its kernels should take {microseconds(timeline.cycles)} on {cores} of a p150, by the cycle model"
    costs = critical_costs(timeline)
    for cost, cycles in costs.most_common(LINES_SHOWN):
        if cycles >= LEAST_SHOWN * timeline.cycles:
            what = f"{cost.activity.value} {cost.place}".strip()
            yield f"{cycles / timeline.cycles:.0%} is in the {_name(cost.processor)}: {what}"
    yield from _waits(timeline)
    yield from _deeper_buffers(record, timeline, with_doubled)
    yield from _advice(costs, timeline.cycles)
    if timeline.has_lost_a_wait:
        yield "A wait ends by something that is not recorded, so the true time may be longer"


def _waits(timeline: Timeline) -> Iterator[str]:
    """Say what each processor of the last core waits for most."""
    core = timeline.last_core
    for track, spans in timeline.tracks.items():
        if track.core != core:
            continue
        cycles: Counter[str] = Counter()
        for span in spans:
            if span.awaited:
                cycles[f"{span.awaited} {span.place}".strip()] += round(span.cycles)
        for awaited, waited in cycles.most_common(1):
            if waited >= LEAST_WAIT_SHOWN * timeline.cycles:
                yield f"The {_name(track.processor)} waits {waited / timeline.cycles:.0%} of the time for {awaited}"


def _deeper_buffers(record: LaunchRecord, timeline: Timeline, with_doubled: WithDoubled) -> Iterator[str]:
    """Try the launch with twice the pages in each buffer that holds the critical path up."""
    shards = {index for set_up in record.cores.values() for index, form in set_up.buffers.items() if form.is_tensor}
    full = {span.full_buffer for span in timeline.critical_path() if span.full_buffer is not None} - shards
    if not full:
        return
    cycles = with_doubled(full).cycles
    if cycles < (1 - LEAST_GAIN) * timeline.cycles:
        names = " and ".join(map(record.buffer_name, sorted(full)))
        yield f"It would help to double the pages of {names}, which makes it {microseconds(cycles)}"


def _advice(costs: Counter[Cost], all_cycles: float) -> Iterator[str]:
    cycles: Counter[str] = Counter()
    for cost, its_cycles in costs.items():
        is_instructions = cost.activity is Activity.INSTRUCTIONS
        if advice := ADVICE_ON_INSTRUCTIONS[cost.bound] if is_instructions else ADVICE.get(cost.activity):
            cycles[advice] += its_cycles
    for rank, (advice, its_cycles) in enumerate(cycles.most_common()):
        if rank == 0 or its_cycles >= LEAST_ADVISED_ON * all_cycles:
            yield f"It would help to {advice}"


def _name(processor: str) -> str:
    return "math processor" if processor == "math" else processor
