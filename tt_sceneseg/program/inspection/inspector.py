"""Inspects one launch: records it, replays the record, and runs it again with delays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum

from tt_sceneseg.program.inspection import delays
from tt_sceneseg.program.inspection.contents import Contents
from tt_sceneseg.program.inspection.counting import counted_in_turns
from tt_sceneseg.program.inspection.reach import Reach, unlisted_regions
from tt_sceneseg.program.instrument.builds import RecordingBuild
from tt_sceneseg.program.instrument.events import LaunchRecord
from tt_sceneseg.program.instrument.kernels import Unfollowed
from tt_sceneseg.program.instrument.recording import Recorder, buffer_bytes
from tt_sceneseg.program.instrument.settings import Delays, Settings
from tt_sceneseg.program.l1_filling import fill_low_l1
from tt_sceneseg.program.launches import Launch
from tt_sceneseg.program.races.judgement import Race, judgement_of
from tt_sceneseg.program.ttnn_errors import compiler_error, is_device_timeout, one_line

CANNOT_BE_UNDONE = "it may update memory that is not in its list of tensors, so it could be run only once"


class Depth(Enum):
    """Which runs follow the recorded one."""

    RECORD = "none"
    LATE_READS = "one, with late reads"
    ALL_DELAYS = "one for each kernel that is slowed, and for each half of the cores"


@dataclass(frozen=True)
class Inspection:
    """What was found in one launch."""

    races: Sequence[Race] = ()
    record: LaunchRecord | None = None  # if it is whole
    gap: str | None = None  # why it was not followed, or not wholly
    has_taken_effect: bool = False  # the tensors hold the launch's result, so it must not be run again
    is_unbuildable: bool = False  # in the build that records
    counts_cycles: bool = True  # it is false if the kernels have no room for the code that counts
    clocked: LaunchRecord | None = None  # by a build that counts no cycles, and so runs nearly as the launch does


def inspect(
    launch: Launch,
    depth: Depth,
    keeps_result: bool = False,
    before_run: Callable[[Delays], None] = lambda delays: None,
    reads_clocks: bool = False,
) -> Inspection:
    """Inspect a launch. Its tensors are left as they were, unless the answer says that it `has_taken_effect`.

    With `keeps_result`, a launch in which nothing is found does take effect, which saves running it once more.
    `before_run` hears of each run, so that a hang can be put down to that run's delays.
    `reads_clocks` is for a card, and adds a run whose record has the true times.
    """
    try:
        build = RecordingBuild(launch)
        inspection = _Inspector(build, before_run).inspect(depth, keeps_result, reads_clocks)
        if build.has_run:
            return inspection
        return _inspect_a_large_one(launch, depth, before_run, reads_clocks)
    except Exception as error:
        return _given_up(error)


def _inspect_a_large_one(
    launch: Launch, depth: Depth, before_run: Callable[[Delays], None], reads_clocks: bool
) -> Inspection:
    """Inspect a launch whose kernels do not fit the core when they all count their cycles."""
    inspector = _Inspector(RecordingBuild(launch, counted=()), before_run)
    inspection = inspector.inspect(depth, keeps_result=False, reads_clocks=reads_clocks)
    if inspection.record and not inspection.has_taken_effect:
        at_start = Contents(launch.tensors)
        before_run(Delays())
        try:
            return replace(inspection, record=counted_in_turns(launch, at_start.restore))
        except (RuntimeError, Unfollowed) as error:
            if is_device_timeout(error):
                raise
        finally:
            at_start.restore()
    return replace(inspection, counts_cycles=False)


def _given_up(error: Exception) -> Inspection:
    """Whatever stops an inspection must not stop the launch, unless the device has hung."""
    if isinstance(error, Unfollowed):
        return Inspection(gap=str(error))
    if is_device_timeout(error):
        raise error
    gap = f"the inspected build failed: {compiler_error(error) or one_line(error)}"
    return Inspection(gap=gap, is_unbuildable=bool(compiler_error(error)))


class _Inspector:
    """Every run starts from the tensors' first contents."""

    def __init__(self, build: RecordingBuild, before_run: Callable[[Delays], None]) -> None:
        self._build = build
        self._before_run = before_run
        self._at_start = Contents(build.launch.tensors)
        self._unlisted = unlisted_regions(build.launch)
        self._can_be_undone = not self._unlisted  # until a record says more
        self._usual_output: list[bytes] = []
        self._is_usual_output_confirmed = False

    def inspect(self, depth: Depth, keeps_result: bool, reads_clocks: bool = False) -> Inspection:
        try:
            inspection = self._record_and_judge(depth)
            if reads_clocks and not (inspection.races or inspection.gap):
                inspection = replace(inspection, clocked=self._clocked_record())
        except Exception as error:
            inspection = _given_up(error)
        if not self._build.has_run:
            return inspection
        is_clean = not (inspection.races or inspection.gap)
        if (keeps_result and is_clean) or not self._can_be_undone:
            return replace(inspection, has_taken_effect=True)
        self._at_start.restore()
        return inspection

    def _record_and_judge(self, depth: Depth) -> Inspection:
        recorder = Recorder(self._build)
        self._before_run(Delays())
        recorder.run()
        record = recorder.record()
        # Part of a record does not show all that happens to unlisted memory, and none shows a store through a pointer.
        knows_unlisted_writes = all(recorder.is_complete and region.in_dram for region in self._unlisted)
        self._can_be_undone = knows_unlisted_writes and Reach(self._build.launch, record).can_be_undone
        if not self._can_be_undone:
            if not recorder.is_complete:
                return Inspection(gap=CANNOT_BE_UNDONE)
            races, gap = judgement_of(record)
            return Inspection(races, record, gap or CANNOT_BE_UNDONE)

        if not recorder.is_complete:
            record = self._rest_of_the_record(recorder)
        reach = Reach(self._build.launch, record)
        self._at_start.keep_only([tensor for tensor in self._at_start.tensors if reach.may_change(tensor)])
        races, gap = judgement_of(record)
        # A kernel that is known to be racy could hang when it is delayed, and so could one that polls.
        if not (races or gap or depth is Depth.RECORD):
            self._usual_output = self._output()
            race = delays.first_race(record, self._changes_output, slows=depth is Depth.ALL_DELAYS)
            races = [race] if race else []
        return Inspection(races, record, gap)

    def _clocked_record(self) -> LaunchRecord | None:
        """Record the launch at nearly its own speed. If that cannot be done, the verdict on its races still stands."""
        with suppress(Unfollowed):
            recorder = Recorder(RecordingBuild(self._build.launch, counted=()), checks_sources=False)
            return self._rest_of_the_record(recorder)
        return None

    def _rest_of_the_record(self, recorder: Recorder) -> LaunchRecord:
        while not recorder.is_complete:
            self._at_start.restore()
            self._before_run(Delays())
            recorder.run()
        return recorder.record()

    def _changes_output(self, chosen: Delays) -> bool:
        output = self._run(chosen)
        if output != self._usual_output and not self._is_usual_output_confirmed:
            # A kernel may pass on what earlier programs left in its buffers, as padding. The first run had that too.
            self._usual_output = self._run(Delays())
            self._is_usual_output_confirmed = True
            if self._run(Delays()) != self._usual_output:
                raise Unfollowed("its output differs from run to run, even with no delay")
        return output != self._usual_output

    def _run(self, chosen: Delays) -> list[bytes]:
        """Run the launch with these delays, and return its output."""
        self._at_start.restore()
        build = self._build
        # Or the last run's data, still in the buffers, would pass for data that has not arrived.
        fill_low_l1(build.launch.tensors[0], build.core_set, buffer_bytes(build.program), word=0)
        self._before_run(chosen)
        build.run(Settings(delays=chosen))
        return self._output()

    def _output(self) -> list[bytes]:
        return Contents(self._at_start.tensors).bits()
