"""`tt-sceneseg sanitize`. What it has to say goes to stderr, after the command's own output."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from flows.common import terminal
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.render import timelines
from tt_sceneseg.results.render.exports import Exports
from tt_sceneseg.sanitize import command
from tt_sceneseg.sanitize.summary import Summary
from tt_sceneseg.system import files


def sanitize(words: Sequence[str], options: Options, timeline: Path | None) -> int:
    """Run the command, tell what its launches showed, and return the exit status."""
    options.require_writable()
    files.writable_folder(timeline)
    target = command.target_for(options.backend, options.device)
    supplies = Supplies(SCENESEG, target.name, options)
    with (
        tempfile.TemporaryDirectory(prefix="sanitize-") as folder,
        Supervisor(target, supplies, Path(folder), timeout=None, say=terminal.complain) as supervisor,
    ):
        summary = Summary(command.run(words, target, supervisor, Path(folder), options.timeout))
        written = _keep_timelines(summary, Path(folder), timeline) if timeline else []
    for line in [*(f"Timeline: {path}" for path in written), *summary.lines()]:
        terminal.complain(line)
    Exports(options.junit, None).write(summary.tests(), summary="")
    return summary.exit_status


def _keep_timelines(summary: Summary, ours: Path, theirs: Path) -> list[Path]:
    """Copy the timeline of each kind of launch, under the name of its line of Python."""
    written = []
    for number, (first, *_others) in enumerate(summary.kinds(), 1):
        trace = json.loads((ours / str(first.trace_file)).read_text())
        written.append(timelines.save(trace, theirs, number, Path(first.origin.call).name))
    return written
