"""A run at the terminal: its progress, and its verdict."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from rich import progress

from flows.common import next_command
from flows.common.terminal import console, show, show_table
from tt_sceneseg.commits.bisection import Culprit
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.options import Options
from tt_sceneseg.probes.supplier import which_weights
from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.analysis.comparison import Comparison
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import (
    change_wording,
    comparison_wording,
    junit,
    markdown,
    proof,
    run_tables,
    run_wording,
    timelines,
    wording,
)
from tt_sceneseg.results.render.exports import Exports
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.system.text import inert
from tt_sceneseg.worker.messages import Job

MAX_REASONS = 12
NO_TIMELINE = "There is no timeline: that takes a custom launch, on a card or a simulator."
SMALL_RUN = 24  # a run with more rows than this gets a line for each probe


class Progress:
    """A bar on a terminal, and a line for each case in a log."""

    def __init__(self, agenda: Agenda, say: Callable[[str], None]) -> None:
        self.say = say
        self._agenda = agenda
        self._done = 0
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console(),
            transient=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=len(agenda.jobs))

    def __enter__(self) -> "Progress":
        agenda = self._agenda
        self.say(f"Backend {agenda.target.name}: {wording.counted(len(agenda.jobs), 'case')}.")
        if agenda.supplies.weights:
            self.say(which_weights(agenda.supplies.weights))
        if not agenda.target.has_traces:
            self.say("Slow dispatch has no traces, so nothing is timed and the trace checks are null.")
        if self._bar.console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._bar.live.stop()

    @property
    def fraction_done(self) -> float:
        return self._done / len(self._agenda.jobs)

    def advance(self, job: Job, rows: list[Row]) -> None:
        """Count a job whose rows have been saved."""
        self._done += 1
        line = f"{job}: {verdict.tally(row.status for row in rows)}"
        self._bar.update(self._task, completed=self._done, description=inert(line))
        if not self._bar.live.is_started:
            self.say(f"[{self._done}/{len(self._agenda.jobs)}] {line}")


def conclude(review: Review, options: Options) -> None:
    """End a `run`: show its verdict and where its files are."""
    show_verdict(review, options)
    show(f"Report:  {review.report}")
    show(f"Results: {review.root / 'cases' / review.run_id}.parquet")


def show_verdict(review: Review, options: Options, history: bool = True) -> None:
    """Show how a run went and what it proved, and write the files for CI. A `check` has no `history`."""
    run = review.run
    _show_headline(review.verdict, review.exit_status)
    show(run_wording.setting(run))
    _show_with_commands(run_wording.trouble(run))
    for remark in run_wording.remarks_on(review) if history else run_wording.remarks(run):
        show(remark)
    if history:
        show_changes(review.changes)
    if options.table or len(run) <= SMALL_RUN:
        show_table(*run_tables.results_table(run))
    else:
        show_table(*run_tables.probes_table(run))
    _show_proof(review, options, history)
    if options.junit or options.markdown:
        Exports(options.junit, options.markdown).write(junit.of_run(review), markdown.of_run(review, history))


def show_launches(review: Review, timeline: Path | None) -> None:
    """Say where the time of each custom launch goes. The folder `timeline` gets their files for Perfetto."""
    for line in timelines.lines(review.root, review.run):
        show(line)
    if timeline:
        written = timelines.export(review.root, review.run, timeline)
        for line in [f"Timeline: {path}" for path in written] or [NO_TIMELINE]:
            show(line)


def show_changes(changes: pd.DataFrame) -> None:
    """Show the changes, with the commands that find their commits."""
    show(change_wording.changes_summary(changes), "bold")
    if not changes.empty:
        show_table(*change_wording.changes_table(changes))
        _show_with_commands(change_wording.leads(changes))


def conclude_comparison(comparison: Comparison, options: Options) -> None:
    """End a `compare`: show its verdict and what differs, and write the files for CI."""
    _show_headline(comparison.verdict, comparison.exit_status)
    show(comparison_wording.setting(comparison))
    show_table(*comparison_wording.table(comparison_wording.worth_showing(comparison)))
    _show_with_commands(comparison_wording.trouble(comparison))
    Exports(options.junit, options.markdown).write(junit.of_comparison(comparison), markdown.of_comparison(comparison))


def show_culprit(culprit: Culprit) -> None:
    """End a `bisect`. The last line names the commit."""
    if culprit.confirmed:
        show_table(*comparison_wording.table(list(culprit.confirmed)))
    show(f"Measured {culprit.measured} commits.")
    show(str(culprit), "bold")


def _show_headline(headline: str, exit_status: int) -> None:
    show("")
    show(headline, "bold red" if exit_status else "bold green")


def _show_proof(review: Review, options: Options, history: bool) -> None:
    """Say what the run proved, and which one command proves more."""
    purpose, command = next_command.after(review, options, history)
    show(proof.summary(review.run))
    show(f"{purpose}:")
    show(f"  {command}", "bold")


def _show_with_commands(reasons: Sequence[tuple[str, str | None]]) -> None:
    """Show the first few lines, each with its command beneath it."""
    for line, command in reasons[:MAX_REASONS]:
        show(line)
        if command:
            show(f"  {command}", "dim")
    if len(reasons) > MAX_REASONS:
        show(f"And {len(reasons) - MAX_REASONS} more.")
