"""The three processors of a compute kernel. Each gives orders to an engine, and goes on while that works."""

from dataclasses import dataclass

from tt_sceneseg.cost.cycles import costs
from tt_sceneseg.cost.cycles.processor import Buffers, Processor
from tt_sceneseg.cost.cycles.scheduler import Count, Steps
from tt_sceneseg.cost.cycles.timeline import Activity, Span
from tt_sceneseg.program.instrument.events import Event, Kind, Log, OnPages, Operation, Tiles, Vector
from tt_sceneseg.program.instrument.sites import Site

MAX_LEAD = 100  # cycles of instructions by which a processor can be ahead of its engine: its queue holds few orders


@dataclass
class Pipeline:
    """What the three processors of one core hand to one another."""

    asked: Count  # the tiles that the math processor has asked for
    unpacked: Count  # the tiles that the unpacker has delivered
    filled: Count  # the sections of the destination registers that have been handed to the packer
    emptied: Count  # those that it has handed back
    register_sections: int
    tiles_match: bool  # the unpacker has recorded as many as the math processor. If not, they are not linked


def tiles_through_the_unpacker(log: Log) -> int:
    """Count the tiles that the unpacker gives, or that the math processor takes from it."""
    return sum(
        event.tiles for event in log.events if isinstance(event, Tiles) and event.operation is not Operation.TRANSPOSE
    )


class ComputeProcessor(Processor):
    """Its own instructions cost time only where its engine has run out of work."""

    def __init__(self, log: Log, buffers: Buffers, pipeline: Pipeline) -> None:
        super().__init__(log, buffers)
        self._pipeline = pipeline
        self._lead = 0.0  # the cycles of instructions that it has had time for while its engine worked

    def _play(self, event: Event, own_cycles: int) -> Steps:
        if isinstance(event, Tiles):
            for _ in range(event.tiles):
                self._run_instructions(own_cycles / event.tiles, event.site)
                yield from self._one_tile(event)
            return
        yield from super()._play(event, own_cycles)
        if isinstance(event, Vector):
            self._spend(event.cycles, Activity.VECTOR, event.site)
            self.last.is_before_site = event.is_before_site
        elif event.kind is Kind.TAKE_REGISTERS:
            yield from self._take_registers(event.site)
        elif event.kind is Kind.HAND_OVER_REGISTERS:
            self._hand_over_registers(event.site)

    def _one_tile(self, event: Tiles) -> Steps:
        yield from ()

    def _take_registers(self, site: Site | None) -> Steps:
        yield from ()

    def _hand_over_registers(self, site: Site | None) -> None:
        pass

    def _run_instructions(self, cycles: float, site: Site | None) -> None:
        hidden = min(cycles, self._lead)
        self._lead -= hidden
        self._spend(cycles - hidden, Activity.INSTRUCTIONS, site)

    def _run_engine(self, cycles: float, activity: Activity, site: Site | None) -> None:
        self._spend(cycles, activity, site)
        self._lead = min(self._lead + cycles, MAX_LEAD)

    def _stall_engine(self, count: Count, value: int, awaited: str, site: Site | None) -> Steps:
        """The engine waits for another, and the processor goes on."""
        before = self.last.end
        yield from self._wait_for(count, value, awaited, site)
        self._lead = min(self._lead + self.last.end - before, MAX_LEAD)

    def _wait_for_pages(self, count: Count, value: int, awaited: str, event: OnPages) -> Steps:
        """Here the processor itself waits, so it loses its lead as far as the pages are late."""
        yield from self._wait_for(count, value, awaited, event.site)
        if count.value >= value and (arrival := count.reached(value)):
            self._lead = min(self._lead, self.last.end - arrival.end)
        self._run_instructions(costs.WAIT_CALL, event.site)

    def _handed_over(self, site: Site | None) -> Span:
        return self._later(costs.HAND_OVER, Activity.INSTRUCTIONS, site)


class Unpacker(ComputeProcessor):
    def _one_tile(self, event: Tiles) -> Steps:
        """The matrix unit has room for two tiles. One that goes straight to its registers must be asked for."""
        pipeline = self._pipeline
        ahead = 0 if event.operation is Operation.UNPACK_TO_DEST else 1
        if pipeline.tiles_match:
            this_tile = pipeline.unpacked.value + 1
            yield from self._stall_engine(pipeline.asked, this_tile - ahead, "the math processor", event.site)
        cycles = max(event.bytes_a, event.bytes_b) / event.tiles / costs.UNPACK_BYTES_PER_CYCLE
        self._run_engine(cycles, Activity.UNPACK, event.site)
        pipeline.unpacked.raise_by(1, self.last)


class Math(ComputeProcessor):
    def _one_tile(self, event: Tiles) -> Steps:
        pipeline = self._pipeline
        if pipeline.tiles_match and event.operation is not Operation.TRANSPOSE:
            pipeline.asked.raise_by(1, self.last)
            yield from self._stall_engine(pipeline.unpacked, pipeline.asked.value, "the unpacker", event.site)
        in_passes = event.passes * costs.CYCLES_OF_A_PASS.get(event.operation, 0)
        self._run_engine(in_passes + costs.CYCLES_BESIDES_PASSES.get(event.operation, 0), Activity.MATRIX, event.site)

    def _take_registers(self, site: Site | None) -> Steps:
        pipeline = self._pipeline
        must_be_emptied = pipeline.filled.value + 1 - pipeline.register_sections
        yield from self._stall_engine(pipeline.emptied, must_be_emptied, "the packer", site)

    def _hand_over_registers(self, site: Site | None) -> None:
        self._pipeline.filled.raise_by(1, self._handed_over(site))


class Packer(ComputeProcessor):
    def _one_tile(self, event: Tiles) -> Steps:
        cycles = event.bytes_a / event.tiles / costs.PACK_BYTES_PER_CYCLE
        if event.operation is Operation.PACK_AND_ADD:
            cycles *= costs.PACK_AND_ADD_FACTOR
        self._run_engine(cycles + costs.PACK_CALL, Activity.PACK, event.site)
        yield from ()

    def _take_registers(self, site: Site | None) -> Steps:
        pipeline = self._pipeline
        yield from self._stall_engine(pipeline.filled, pipeline.emptied.value + 1, "the math processor", site)

    def _hand_over_registers(self, site: Site | None) -> None:
        """The engine waits for its last tile to be written, and then clears the registers."""
        self._run_engine(costs.HAND_OVER, Activity.PACK, site)
        self._pipeline.emptied.raise_by(1, self.last)
