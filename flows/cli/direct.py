"""Runs without Prefect: for `check`, for another commit, and for a night whose Prefect server cannot be had."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from flows.common import display, night, terminal
from tt_sceneseg.commits.at_ref import run_at_ref
from tt_sceneseg.commits.overnight import with_culprits
from tt_sceneseg.harness.agenda import Agenda, make_agenda, prepare
from tt_sceneseg.harness.earlier import recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.runner import Hooks, run_agenda, run_share
from tt_sceneseg.harness.share import Share
from tt_sceneseg.harness.split import run_split
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.system.errors import InputError


def run(given: Options) -> int:
    """Run a whole night, and return its exit status."""
    earlier = recall(given)
    options = earlier.options
    with night.if_cut_short(options, terminal.show) as started:
        if options.ref:
            run_id = run_at_ref(options, terminal.show, started)
        else:
            run_id = measure(make_agenda(earlier, SCENESEG), None, started)
    review = reported(Review.of(options.root, run_id))
    review = with_culprits(review, options, terminal.show)
    night.conclude(review, options)
    return review.exit_status


def list_cases(options: Options) -> None:
    """Show what a run with these options would take."""
    rows = []
    for job in prepare(options, SCENESEG).jobs:
        rows.append([job.probe.name, job.case, ", ".join(job.promises), "smallest" if job.smallest else ""])
        for drawn in job.drawn_jobs:
            variants = [variant for variant in drawn.promises if variant in job.promises]
            rows.append([job.probe.name, drawn.case, ", ".join(variants), "drawn"])
    terminal.show_table(["probe", "case", "variants", ""], rows)


def measure(agenda: Agenda, spare: WorkerProcess | None, started: Callable[[str], None] = lambda run_id: None) -> str:
    """Run the agenda's jobs on this host's devices, and return the run's id."""
    if ":" in agenda.options.devices:
        raise InputError("the devices of other hosts are reached through a Prefect server, and this run has none")
    with display.Progress(agenda, terminal.show) as progress:
        hooks = Hooks(terminal.show, progress.advance, started)
        if not agenda.options.devices:
            return run_agenda(agenda, hooks, spare)
        with ThreadPoolExecutor(len(agenda.options.boards)) as pool:

            def launch(share: Share) -> Callable[[], str | None]:
                return partial(_ending, pool.submit(run_share, agenda, share, hooks))

            return run_split(agenda, hooks, launch)


def _ending(share: Future[None]) -> str | None:
    """Tell how a share ended: None if it has not, "" if it ended well, or else the cause."""
    if not share.done():
        return None
    return str(share.exception() or "")
