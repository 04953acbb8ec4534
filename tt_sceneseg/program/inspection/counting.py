"""Records a launch for its work and its time alone. That is quicker than an inspection."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tt_sceneseg.program.instrument.builds import RecordingBuild
from tt_sceneseg.program.instrument.events import PROCESSORS, LaunchRecord
from tt_sceneseg.program.instrument.recording import Recorder
from tt_sceneseg.program.launches import Launch
from tt_sceneseg.program.ttnn_errors import TOO_LARGE


def record_of(launch: Launch, passes_waits: bool = False) -> LaunchRecord:
    """Record a launch whose results do not matter. With only some of its cores, it must skip semaphore waits."""
    return _counted(launch, PROCESSORS, lambda: None, passes_waits)


def counted_in_turns(
    launch: Launch,
    before_run: Callable[[], None],
    passes_waits: bool = False,
    processors: Sequence[str] = PROCESSORS,
) -> LaunchRecord:
    """Record a launch twice, each time with every other one of these processors counting its cycles."""
    first, second = (_counted(launch, processors[turn::2], before_run, passes_waits) for turn in range(2))
    return replace(first, logs=[*first.logs, *second.logs])


def _counted(
    launch: Launch, processors: Sequence[str], before_run: Callable[[], None], passes_waits: bool
) -> LaunchRecord:
    """Return a record that has the logs of only these processors."""
    try:
        recorder = Recorder(RecordingBuild(launch, processors), checks_sources=False, passes_waits=passes_waits)
        while not recorder.is_complete:
            before_run()
            recorder.run()
    except RuntimeError as error:
        if TOO_LARGE not in str(error) or len(processors) == 1:
            raise
        return counted_in_turns(launch, before_run, passes_waits, processors)
    record = recorder.record()
    return replace(record, logs=[log for log in record.logs if log.processor in processors])
