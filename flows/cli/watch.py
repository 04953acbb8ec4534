"""`tt-sceneseg check --watch`: a round of checks at each save, on a worker and a device that are kept."""

import tempfile
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from flows.cli import dprint
from flows.cli.check import CHECKS_FOLDER
from flows.common import display, terminal
from tt_sceneseg.harness.earlier import recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.watch.kept_device import Outdated
from tt_sceneseg.harness.watch.rounds import NoAgenda, Watch
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.exports import NOT_FINISHED_YET, Exports
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

NOT_WITH_WATCH = {"ref": "a commit is never edited", "devices": "a watch keeps one device, which --device names"}
NAMED_FILES = 3  # in a round's heading
WAITING = "Waiting for a save. Ctrl-C ends the watch."


def check_at_each_save(options: Options, timeline: Path | None = None) -> int:
    """Run rounds until Ctrl-C or SIGTERM, and return the exit status of the last."""
    for name, reason in NOT_WITH_WATCH.items():
        if getattr(options, name):
            raise InputError(f"--watch and --{name} cannot be given together: {reason}")
    files.writable_folder(timeline)
    earlier = recall(options)
    with tempfile.TemporaryDirectory(prefix="tt-sceneseg-watch-", ignore_cleanup_errors=True) as temporary:
        is_kept = "results" in options.explicit()
        results = options.root / CHECKS_FOLDER if is_kept else Path(temporary, CHECKS_FOLDER)
        watch = Watch(earlier, SCENESEG, results, Path(temporary), terminal.show)
        rounds = _Rounds(watch, options, results, is_kept, timeline)
        with suppress(KeyboardInterrupt), dprint.following(watch.workers_folder, "worker-*"), watch:
            rounds.run_until_stopped()
        return rounds.conclude()


class _Rounds:
    """Runs a watch's rounds and shows them. The files for CI always tell of the latest."""

    def __init__(self, watch: Watch, options: Options, results: Path, is_kept: bool, timeline: Path | None) -> None:
        self._watch = watch
        self._options = options
        self._results = results
        self._is_kept = is_kept
        self._timeline = timeline
        self._exports = Exports(options.junit, options.markdown)
        self._number = 0
        self._exit_status: int | None = None  # None until the round has its verdict

    def run_until_stopped(self) -> None:
        """Return at a stop between two rounds, when the device can be closed as usual. Any other stop is raised."""
        while True:
            try:
                self._run_round()
            except Outdated:
                terminal.show(f"Round {self._number} is abandoned, since a file was saved.", "dim")
                continue
            self._watch.end_round()
            try:
                terminal.show(WAITING, "dim")
                self._watch.wait()
            except KeyboardInterrupt:
                return

    def conclude(self) -> int:
        """Give the exit status. A round that was stopped is no pass, whatever the one before it was."""
        if self._exit_status is not None:
            return self._exit_status
        terminal.complain(f"Stopped before the end of round {self._number}.")
        self._exports.write_unfinished("it was stopped")
        return verdict.FAILED if self._watch.has_failed else verdict.NOT_ALL_MEASURED

    def _run_round(self) -> None:
        self._exit_status = None
        self._number += 1
        changed = self._watch.begin_round()
        terminal.show(_heading(self._number, changed), "bold")
        if self._options.junit or self._options.markdown:
            self._exports.write_unfinished(NOT_FINISHED_YET)
        try:
            agenda = self._watch.agenda()
        except NoAgenda as error:
            self._exports.write_unfinished(str(error))
            self._exit_status = error.exit_status
            terminal.show(f"error: {error}", "bold red")
            return

        with display.Progress(agenda, terminal.show) as progress:
            run_id = self._watch.run(agenda, progress.advance)
        review = Review.alone(self._results, run_id)
        if self._watch.is_outdated():
            raise Outdated
        display.show_launches(review, self._timeline)
        display.show_verdict(review, self._options, history=False)
        self._exit_status = review.exit_status
        if self._is_kept:
            terminal.show(f"Report and evidence: {reported(review).report}")
        elif review.exit_status:
            terminal.show(f"Report and evidence, until the watch ends: {reported(review).report}")


def _heading(number: int, changed: Collection[Path]) -> str:
    heading = f"Round {number} at {datetime.now():%H:%M:%S}"
    if number == 1:
        return heading
    names = sorted({path.name for path in changed})
    more = f" and {len(names) - NAMED_FILES} more" if len(names) > NAMED_FILES else ""
    return f"\n{heading}, after a save of {', '.join(names[:NAMED_FILES])}{more}"
