"""Records a launch for its work and its time alone. That is quicker than an inspection."""

from collections.abc import Callable
from dataclasses import replace

from tt_sceneseg.program.instrument.builds import RecordingBuild
from tt_sceneseg.program.instrument.events import LaunchRecord
from tt_sceneseg.program.instrument.kernels import kernel_of, program_of
from tt_sceneseg.program.instrument.recording import Recorder
from tt_sceneseg.program.launches import Launch

TOO_LARGE = "too large for kernel config buffer"  # as ttnn words it


def record_of(launch: Launch, passes_waits: bool = False) -> LaunchRecord:
    """Record a launch whose results do not matter. One that has only some of its cores must pass its semaphores."""
    try:
        return _whole_record(RecordingBuild(launch), passes_waits=passes_waits)
    except RuntimeError as error:
        if TOO_LARGE not in str(error):
            raise
    return counted_in_turns(launch, passes_waits=passes_waits)


def counted_in_turns(
    launch: Launch, before_run: Callable[[], None] = lambda: None, passes_waits: bool = False
) -> LaunchRecord:
    """Record a launch once for each role, with only the kernels of that role counting their cycles."""
    roles = dict.fromkeys(kernel_of(descriptor).role for descriptor in program_of(launch).kernels)
    logs = []
    for role in roles:
        record = _whole_record(RecordingBuild(launch, counted=[role]), before_run, passes_waits)
        logs += [log for log in record.logs if log.role == role]
    return replace(record, logs=logs)


def _whole_record(
    build: RecordingBuild, before_run: Callable[[], None] = lambda: None, passes_waits: bool = False
) -> LaunchRecord:
    recorder = Recorder(build, checks_sources=False, passes_waits=passes_waits)
    while not recorder.is_complete:
        before_run()
        recorder.run()
    return recorder.record()
