"""`tt-sceneseg check`: the checks of a run, in a results folder of their own, so that they join no history."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from flows.cli import direct
from flows.cli.failed_check import FailedCheck
from flows.common import display, terminal
from tt_sceneseg.commits.at_ref import run_at_ref
from tt_sceneseg.hardware.target import DPRINT_CORES, DPRINT_FILE
from tt_sceneseg.harness.agenda import Agenda, make_agenda
from tt_sceneseg.harness.earlier import recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.system.files import Tail
from tt_sceneseg.system.text import first_line
from tt_sceneseg.worker.messages import Step

CHECKS_FOLDER = "checks"  # in the folder of `--results`
FOLLOWING_INTERVAL_S = 0.1


def check(options: Options, spare: WorkerProcess) -> int:
    """Run the checks, and return the exit status. The files are kept if `--results` is given or if it did not pass."""
    is_kept = "results" in options.explicit()
    folder = options.root / CHECKS_FOLDER if is_kept else Path(tempfile.mkdtemp(prefix="tt-sceneseg-check-"))
    run_ids: list[str] = []  # has one as soon as there are rows
    try:
        _measure(options, folder, spare, run_ids.append)
        review = Review.alone(folder, run_ids[0])
        display.show_verdict(review, options, history=False)
    except BaseException as error:
        FailedCheck.remember(first_line(error), folder, *run_ids)
        if not (is_kept or run_ids):
            shutil.rmtree(folder, ignore_errors=True)
        raise

    if review.exit_status:
        FailedCheck.remember(review.verdict, folder, review.run_id)
    if review.exit_status or is_kept:
        terminal.show(f"Report and evidence: {reported(review).report}")
        terminal.show(f"Results: {folder / 'cases' / review.run_id}.parquet")
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return review.exit_status


def _measure(options: Options, folder: Path, spare: WorkerProcess, started: Callable[[str], None]) -> None:
    earlier = recall(options)
    if options.ref:
        run_at_ref(earlier.options, terminal.show, started, into=folder)
        return
    agenda = make_agenda(earlier, SCENESEG, spare)
    agenda = replace(agenda, options=agenda.options.model_copy(update={"results": str(folder)}))
    kernels_print = DPRINT_CORES in os.environ or any(job.prints for job in agenda.jobs)
    if not (kernels_print and agenda.target.on_device):
        direct.measure(agenda, spare, started)
        return
    terminal.show("DPRINT is on, so nothing is timed.")
    with _following(folder, f"runs/*/worker-*/{DPRINT_FILE}"):
        direct.measure(_printing(agenda), spare, started)


def _printing(agenda: Agenda) -> Agenda:
    """Give the agenda with DPRINT turned on, and with no timing, since printing slows a kernel."""
    jobs = []
    for job in agenda.jobs:
        untimed_steps = tuple(step for step in job.steps if step is not Step.TIMING)
        jobs.append(replace(job, steps=untimed_steps))
    return replace(agenda, jobs=tuple(jobs), target=replace(agenda.target, printing=True))


@contextmanager
def _following(folder: Path, pattern: str) -> Iterator[None]:
    """Show each line of the files that match, as it is written. Files that are there already are left out."""
    earlier_files = set(folder.glob(pattern))
    tails: dict[Path, Tail] = {}
    block_has_ended = threading.Event()

    def follow() -> None:
        is_last_look = False
        while not is_last_look:
            is_last_look = block_has_ended.wait(FOLLOWING_INTERVAL_S)
            for path in sorted(set(folder.glob(pattern)) - earlier_files):
                tail = tails.setdefault(path, Tail(path))
                for line in tail.lines(ended=is_last_look):
                    terminal.show(line, "cyan")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(follow)
        try:
            yield
        finally:
            block_has_ended.set()
