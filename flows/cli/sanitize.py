"""`tt-sceneseg sanitize`. What it has to say goes to stderr, after the command's own output."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from flows.common import terminal
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.render.exports import Exports
from tt_sceneseg.sanitize import command
from tt_sceneseg.sanitize.summary import Summary


def sanitize(words: Sequence[str], options: Options) -> int:
    """Run the command, tell what its launches showed, and return the exit status."""
    options.require_writable()
    target = command.target_for(options.backend, options.device)
    supplies = Supplies(SCENESEG, target.name, options)
    with (
        tempfile.TemporaryDirectory(prefix="sanitize-") as folder,
        Supervisor(target, supplies, Path(folder), timeout=None, say=terminal.complain) as supervisor,
    ):
        summary = Summary(command.run(words, target, supervisor, Path(folder), options.timeout))
    for line in summary.lines():
        terminal.complain(line)
    Exports(options.junit, None).write(summary.tests(), summary="")
    return summary.exit_status
