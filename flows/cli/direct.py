"""Runs without Prefect: `check`, `list`, a night whose Prefect server is not to be had, and one for another commit."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from flows.common import display, terminal
from tt_sceneseg.commits.at_ref import run_at_ref
from tt_sceneseg.commits.overnight import with_culprits
from tt_sceneseg.hardware.target import DPRINT_CORES, DPRINT_FILE
from tt_sceneseg.harness.agenda import Agenda, prepare
from tt_sceneseg.harness.earlier import recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.runner import Hooks, run_agenda, run_share
from tt_sceneseg.harness.share import Share
from tt_sceneseg.harness.split import run_split
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import reported, reporting_if_cut_short
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.files import Tail
from tt_sceneseg.worker.messages import Step


def run(given: Options) -> int:
    options = recall(given).options
    with reporting_if_cut_short(options.root) as started:
        run_id = (
            run_at_ref(options, terminal.show, started)
            if options.ref
            else measure(prepare(given, SCENESEG), None, started)
        )
    review = with_culprits(reported(Review.of(options.root, run_id)), options, terminal.show)
    display.conclude(review, options)
    return review.exit_status


def check(options: Options, spare: WorkerProcess) -> int:
    """In a results folder of its own, which is kept only if it has evidence to show."""
    folder, review = Path(tempfile.mkdtemp(prefix="tt-sceneseg-check-")), None
    try:
        if options.ref:
            run_id = run_at_ref(recall(options).options, terminal.show, into=folder)
        else:
            run_id = _check_here(prepare(options, SCENESEG, spare), folder, spare)
        review = Review.of(folder, run_id)
        display.show_verdict(review, options, history=False)
    finally:
        if review and review.exit_status:
            terminal.show(f"Report and evidence: {reported(review).report}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
    return review.exit_status


def _check_here(agenda: Agenda, folder: Path, spare: WorkerProcess) -> str:
    agenda = replace(agenda, options=agenda.options.model_copy(update={"results": str(folder)}))
    with ExitStack() as stack:
        if agenda.target.on_device and (any(job.prints for job in agenda.jobs) or DPRINT_CORES in os.environ):
            terminal.show("DPRINT is on, so nothing is timed.")
            untimed = (replace(job, steps=tuple(s for s in job.steps if s is not Step.TIMING)) for job in agenda.jobs)
            agenda = replace(agenda, jobs=tuple(untimed), target=replace(agenda.target, printing=True))
            stack.enter_context(_following(folder, f"runs/*/worker-*/{DPRINT_FILE}"))
        return measure(agenda, spare)


def list_cases(options: Options) -> None:
    jobs = prepare(options, SCENESEG).jobs
    rows = [[job.probe.name, job.case, ", ".join(job.promises), "smallest" * job.smallest] for job in jobs]
    terminal.show_table(["probe", "case", "variants", ""], rows)


def measure(agenda: Agenda, spare: WorkerProcess | None, started: Callable[[str], None] = lambda run_id: None) -> str:
    if ":" in agenda.options.devices:
        raise InputError("the devices of other hosts are reached through a Prefect server, and this run has none")
    with display.Progress(agenda, terminal.show) as progress:
        hooks = Hooks(progress.say, progress.advance, started)
        if not agenda.options.devices:
            return run_agenda(agenda, hooks, spare)
        with ThreadPoolExecutor(len(agenda.options.boards)) as pool:

            def launch(share: Share) -> Callable[[], str | None]:
                future = pool.submit(run_share, agenda, share, hooks)
                return lambda: str(future.exception() or "") if future.done() else None

            return run_split(agenda, hooks, launch)


@contextmanager
def _following(folder: Path, pattern: str) -> Iterator[None]:
    """Show each line of these files as it is written."""
    done, tails = threading.Event(), dict[Path, Tail]()

    def follow() -> None:
        last = False
        while not last:
            last = done.wait(0.1)
            for path in sorted(folder.glob(pattern)):
                for line in tails.setdefault(path, Tail(path)).lines(last):
                    terminal.show(line, "cyan")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(follow)
        try:
            yield
        finally:
            done.set()
