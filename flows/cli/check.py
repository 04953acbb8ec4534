"""`tt-sceneseg check`: the checks of a run, in a results folder of their own, so that they join no history."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flows.cli import direct, dprint
from flows.cli.failed_check import FailedCheck
from flows.common import display, terminal
from tt_sceneseg.commits.at_ref import run_at_ref
from tt_sceneseg.harness import printing
from tt_sceneseg.harness.agenda import make_agenda
from tt_sceneseg.harness.earlier import recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.system import files
from tt_sceneseg.system.text import first_line

CHECKS_FOLDER = "checks"  # in the folder of `--results`


def check(options: Options, spare: WorkerProcess, timeline: Path | None = None) -> int:
    """Run the checks, and return the exit status. The files are kept if `--results` is given or if it did not pass."""
    files.writable_folder(timeline)
    is_kept = "results" in options.explicit()
    folder = options.root / CHECKS_FOLDER if is_kept else Path(tempfile.mkdtemp(prefix="tt-sceneseg-check-"))
    run_ids: list[str] = []  # has one as soon as there are rows
    try:
        _measure(options, folder, spare, run_ids.append)
        review = Review.alone(folder, run_ids[0])
        display.show_launches(review, timeline)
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
    if not printing.is_wanted(agenda.target, agenda.jobs):
        direct.measure(agenda, spare, started)
        return
    terminal.show(printing.NOTICE)
    with dprint.following(folder):
        direct.measure(printing.turned_on(agenda), spare, started)
