"""One run in the light of its history."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from tt_sceneseg.errors import InputError
from tt_sceneseg.results import decisions, wording
from tt_sceneseg.results.changes import MACHINE, NEEDED, VANISHED, find_changes, regressions
from tt_sceneseg.results.schema import SERIES
from tt_sceneseg.results.store import load


@dataclass(frozen=True)
class Review:
    root: Path
    run: pd.DataFrame
    attempts: pd.DataFrame
    history: pd.DataFrame  # of the run's backend, machine and board, up to the run
    changes: pd.DataFrame
    fail_on_regression: bool = False

    @staticmethod
    def of(root: Path, run_id: str | None = None, fail_on_regression: bool = False) -> "Review":
        """The latest run, unless one is named."""
        history = load(root, columns=NEEDED, include_excluded=True)
        chosen = history[history["run_id"] == run_id] if run_id else history[~history["excluded"]]
        if chosen.empty:
            raise InputError(f"{root} has no run {run_id}" if run_id else f"{root} holds no runs yet")
        last = chosen.iloc[-1]
        same = (history[SERIES[:3]].fillna("") == last[SERIES[:3]].fillna("")).all(axis=1)
        history = history[same & (history["started_at"] <= last["started_at"]) & ~history["excluded"]]
        run = load(root, run_id=last["run_id"], include_excluded=True)
        attempts = (
            load(root, run_id=last["run_id"], table="attempts", include_excluded=True)
            if (root / "attempts").is_dir()
            else pd.DataFrame()
        )
        return Review(root, run, attempts, history, find_changes(history), fail_on_regression)

    @property
    def run_id(self) -> str:
        return str(self.run["run_id"].iloc[0])

    @property
    def report(self) -> Path:
        return self.root / "runs" / self.run_id / "report.html"

    @property
    def exit_status(self) -> int:
        return 1 if self.fail_on_regression and len(self.regressions) else wording.exit_status(self.run)

    @property
    def verdict(self) -> str:
        if self.fail_on_regression and len(self.regressions):
            return f"FAILED on {len(self.regressions)} regressions: {wording.tally(self.run['status'])}"
        return wording.verdict(self.run)

    @cached_property
    def regressions(self) -> pd.DataFrame:
        """Without the series that it was not asked to measure: an old step elsewhere must not fail it."""
        measured = set(self.run[SERIES[3:]].itertuples(index=False, name=None))
        keys = self.changes[SERIES[3:]].itertuples(index=False, name=None)
        asked = self.history["selection"] == self.run["selection"].iloc[0]
        expected = measured | set(
            self.history.loc[asked, SERIES[3:]].drop_duplicates().itertuples(index=False, name=None)
        )
        return regressions(self.changes.loc[[key in expected for key in keys]])


def accept(root: Path, reason: str = "", **wanted: str | None) -> pd.DataFrame:
    """Make the listed changes with these column values the new baseline, and return them."""
    changes = find_changes(load(root, columns=NEEDED))
    for column, value in wanted.items():
        changes = changes if value is None else changes[changes[column] == value]
    for row in changes.to_dict("records"):
        rows = {name: row[name] for name in SERIES} | {"run_id": row["first_run"], "what": row["metric"]}
        if row["probe"] == MACHINE:
            rows = {"run_id": row["first_run"], "what": "machine"}
        elif row["after"] == VANISHED:
            rows |= {"run_id": row["last_run_before"], "what": VANISHED}
        decisions.record(root, "accepted", rows, reason)
    return changes


def exclude(root: Path, run_id: str, reason: str = "", undo: bool = False) -> None:
    if load(root, run_id=run_id, columns=[], include_excluded=True).empty:
        raise InputError(f"{root} has no run {run_id}")
    if undo:
        decisions.withdraw(root, "excluded", {"run_id": run_id})
    else:
        decisions.record(root, "excluded", {"run_id": run_id}, reason)
