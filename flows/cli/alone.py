"""What `tt-sceneseg run` does when another commit has started it: it writes the rows, and that commit judges them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from flows.cli.direct import measure
from tt_sceneseg.commits.answer import ANSWER_VARIABLE, Answer, Lack
from tt_sceneseg.harness.agenda import Agenda, prepare
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.selection import Unknown
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Step, plain_text

# A comparison on `cpu` goes by the fastest sample, and a busy core can be slow for a second on end.
CASE_S = 2  # of sampling for each case
TURN_S = 20  # but no more than this for all of them


def run_alone(options: Options, steps: str, spare: WorkerProcess) -> None:
    """Measure the chosen cases. `steps` is `all` for a night, and for a comparison's turn `checks` or only `timing`."""
    with _answering():
        agenda = prepare(options, SCENESEG, spare)
        measure(agenda if steps == "all" else _for_a_turn(agenda, steps), spare)


def _for_a_turn(agenda: Agenda, steps: str) -> Agenda:
    jobs = list(agenda.jobs)
    if not agenda.target.on_device:
        seconds = min(TURN_S / len(jobs), CASE_S)
        jobs = [replace(job, timing_s=seconds) for job in jobs]
    if steps == "timing":
        jobs = [job if job.listing_faults else replace(job, steps=(Step.TIMING,)) for job in jobs]
    return replace(agenda, jobs=tuple(jobs))


@contextmanager
def _answering() -> Iterator[None]:
    """Write the answer that the other commit has asked for. An older one asks for none, and reads our error message."""
    path = os.environ.pop(ANSWER_VARIABLE, None)
    if not path:
        yield
        return
    Answer().save(Path(path))
    try:
        yield
    except (InputError, OSError) as error:
        lacks = [Lack(what=error.what, name=plain_text(error.name))] if isinstance(error, Unknown) else []
        Answer(refused=plain_text(str(error)), lacks=lacks).save(Path(path))
        raise
