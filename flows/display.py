"""A run at the terminal: its progress, and its verdict."""

from collections.abc import Callable
from contextlib import suppress

import pandas as pd
from rich import progress

from flows.terminal import console, inert, show, show_table
from tt_sceneseg.execution.messages import Job
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.plan import Plan
from tt_sceneseg.reference.assets import STAND_IN_NOTICE
from tt_sceneseg.results import wording
from tt_sceneseg.results.review import Review
from tt_sceneseg.results.rows import Row

REASONS = 12
SMALL_RUN = 24  # rows


class Progress:
    """A bar on a terminal, and a line for each case in a log."""

    def __init__(self, plan: Plan, say: Callable[[str], None]) -> None:
        self._plan, self.say, self._done = plan, say, 0
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
        last = progress.TextColumn("{task.description}", markup=False)
        self._bar = progress.Progress(*columns, last, console=console(), transient=True, refresh_per_second=2)
        self._task = self._bar.add_task("", total=len(plan.jobs))

    def __enter__(self) -> "Progress":
        plan = self._plan
        self.say(f"Backend {plan.target.name}: {len(plan.jobs)} cases.")
        seeded = plan.setting.weights_source == "seeded"
        self.say(STAND_IN_NOTICE if seeded else f"Using the weights in {plan.context.weights_path}.")
        if not plan.target.has_traces:
            self.say("Slow dispatch has no traces, so nothing is timed and the trace checks are null.")
        if self._bar.console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._bar.live.stop()

    @property
    def share(self) -> float:
        return self._done / len(self._plan.jobs)

    def advance(self, job: Job, rows: list[Row]) -> None:
        self._done += 1
        line = f"{job}: {wording.tally(row.status for row in rows)}"
        self._bar.update(self._task, completed=self._done, description=inert(line))
        if not self._bar.live.is_started:
            self.say(f"[{self._done}/{len(self._plan.jobs)}] {line}")


def show_changes(changes: pd.DataFrame) -> None:
    show(wording.changes_summary(changes), "bold")
    if not changes.empty:
        show_table(*wording.changes_table(changes))


def show_verdict(review: Review, options: Options, history: bool = True) -> None:
    run = review.run
    show("")
    show(review.verdict, "bold red" if review.exit_status else "bold green")
    show(wording.setting(run))
    reasons = list(run[run["status"] != "passed"].groupby(["status", "reason"], sort=False))
    for _, rows in reasons[:REASONS]:
        row, more = rows.iloc[0], f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        check = f" {row['failed_check']}" if row["status"] == "failed" else ""
        show(f"{row['probe']} {row['case']} {row['variant']}{more}: {row['status']}{check}: {row['reason']}")
        if row["status"] != "not_run":
            show(f"  {row['reproduce']}", "dim")
    if len(reasons) > REASONS:
        show(f"The report has {len(reasons) - REASONS} more reasons.")
    for line in wording.remarks(run):
        show(line)
    if history:
        show_changes(review.changes)
    whole = options.table or len(run) <= SMALL_RUN
    show_table(*(wording.results_table(run) if whole else wording.probes_table(run)))


def conclude(review: Review, options: Options) -> None:
    show_verdict(review, options)
    show(f"Report:  {review.report}")
    show(f"Results: {review.root / 'cases' / review.run_id}.parquet")
