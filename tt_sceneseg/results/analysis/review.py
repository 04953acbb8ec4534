"""One run in the light of its history, and the user's decisions about that history."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from tt_sceneseg.results.analysis import baseline, changes, culprits, series, verdict
from tt_sceneseg.results.analysis.baseline import KEY, is_true
from tt_sceneseg.results.analysis.metrics import MACHINE, VANISHED
from tt_sceneseg.results.store import decisions
from tt_sceneseg.results.store.schema import SERIES
from tt_sceneseg.results.store.tables import load
from tt_sceneseg.system.errors import InputError

WORDS = {verdict.PASSED: "PASSED", verdict.FAILED: "FAILED", verdict.NOT_ALL_MEASURED: "NOT ALL MEASURED"}


@dataclass(frozen=True)
class Review:
    """A run's rows, what has changed in them, and its verdict."""

    root: Path
    run: pd.DataFrame
    attempts: pd.DataFrame
    history: pd.DataFrame  # of the run's backend, boards and inputs, up to the run
    changes: pd.DataFrame  # of what the run was asked to measure, and of its machine
    is_aside: bool  # the run is judged against the baseline, and does not join it

    @staticmethod
    def of(root: Path, run_id: str | None = None) -> "Review":
        """Review the run that is named, or else the latest that is not excluded."""
        all_rows = load(root, columns=changes.NEEDED, include_excluded=True)
        run_id = _chosen_run(root, all_rows, run_id)
        rows = _comparable_rows(all_rows, run_id)
        of_run = rows[rows["run_id"] == run_id]
        rows = rows[~rows["excluded"]]

        history = baseline.history(rows, run_id)
        is_aside = bool(baseline.is_aside(rows)[rows["run_id"] == run_id].any())
        listed = _concerning(of_run, history, changes.of_numbered(rows, all_rows, run_id))
        run = load(root, run_id=run_id, include_excluded=True)
        return Review(root, run, _attempts(root, run_id), history, culprits.explained(root, listed), is_aside)

    @staticmethod
    def alone(root: Path, run_id: str) -> "Review":
        """Review a run that has no history, whatever else is in its folder. So nothing has changed in it."""
        run = load(root, run_id=run_id, include_excluded=True)
        no_changes = pd.DataFrame(columns=[*changes.COLUMNS, *culprits.ADDED_COLUMNS])
        return Review(root, run, _attempts(root, run_id), run.iloc[:0], no_changes, is_aside=False)

    @property
    def run_id(self) -> str:
        return str(self.run["run_id"].iloc[0])

    @property
    def report(self) -> Path:
        return self.root / "runs" / self.run_id / "report.html"

    @property
    def regressions(self) -> pd.DataFrame:
        return changes.regressions(self.changes)

    @property
    def worse(self) -> int:
        """How many variants are worse than before. Each counts once, in however many ways it is worse."""
        return len(self.regressions[KEY].drop_duplicates())

    @property
    def flaky(self) -> int:
        """How many rows passed only when they were tried again."""
        return int(is_true((self.run["status"] == "passed") & (self.run["attempts"] > 1)).sum())

    @property
    def unchecked(self) -> int:
        """How many rows passed without a check that they should have had: by their note, or by their history."""
        passed = self.run[self.run["status"] == "passed"]
        lost = self.changes[self.changes["metric"] == "checks"]
        has_lost_one = pd.MultiIndex.from_frame(passed[KEY]).isin(list(lost[KEY].itertuples(index=False, name=None)))
        return int((verdict.is_noted_unchecked(passed) | has_lost_one).sum())

    @property
    def fails_on_regression(self) -> bool:
        return bool(self.worse and is_true(self.run["fail_on_regression"]).any())

    @cached_property
    def exit_status(self) -> int:
        return verdict.FAILED if self.fails_on_regression else verdict.exit_status(self.run)

    @cached_property
    def verdict(self) -> str:
        """The run in one line, as in `PASSED: 12 passed; 2 partly unchecked; 1 worse than before`."""
        parts = [verdict.tally(self.run["status"])]
        if self.flaky:
            parts[0] += f", {self.flaky} flaky"
        if self.unchecked:
            parts.append(f"{self.unchecked} partly unchecked")
        if self.worse:
            parts.append(f"{self.worse} worse than before")
        if not self.run["run_complete"].all():
            parts.append("the run is incomplete")
        return f"{WORDS[self.exit_status]}: {'; '.join(parts)}"


def _chosen_run(root: Path, rows: pd.DataFrame, run_id: str | None) -> str:
    if run_id:
        if not (rows["run_id"] == run_id).any():
            raise InputError(f"{root} has no run {run_id}")
        return run_id
    run_ids = rows.loc[~rows["excluded"], "run_id"]
    if run_ids.empty:
        raise InputError(f"{root} holds no runs yet")
    return str(run_ids.iloc[-1])


def _comparable_rows(rows: pd.DataFrame, run_id: str) -> pd.DataFrame:
    """Return the rows of this run and of earlier ones with its backend, boards and inputs, with their series."""
    is_of_run = rows["run_id"] == run_id
    is_earlier = rows["started_at"] <= rows.loc[is_of_run, "started_at"].max()
    rows = series.numbered(rows[is_of_run | (is_earlier & ~rows["excluded"])], run_id)
    histories = rows.loc[rows["run_id"] == run_id, "history"]
    return series.with_inputs_of(rows[rows["history"].isin(histories)], run_id)


def _concerning(run: pd.DataFrame, history: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """Return the changes that concern a run. An old one in a series that it was not asked to measure does not."""
    selections = history["selection"].astype(object).fillna("")
    asked_for = history.loc[selections.isin(run["selection"].astype(object).fillna("")), "series"]
    is_measured = listed["series"].isin(run["series"])
    is_missed = (listed["after"] == VANISHED) & listed["series"].isin(asked_for)
    concerning = listed[is_measured | is_missed | (listed["probe"] == MACHINE)]
    return concerning.drop(columns="series").reset_index(drop=True)


def _attempts(root: Path, run_id: str) -> pd.DataFrame:
    if not (root / "attempts").is_dir():
        return pd.DataFrame()
    return load(root, run_id=run_id, table="attempts", include_excluded=True)


def accept(root: Path, reason: str = "", **wanted: str | None) -> pd.DataFrame:
    """Make the listed changes with these column values the new baseline, and return them."""
    listed = changes.find_changes(load(root, columns=changes.NEEDED))
    for column, value in wanted.items():
        if value is not None:
            listed = listed[listed[column] == value]
    for change in listed.to_dict("records"):
        decisions.record(root, "accepted", _marked_rows(change), reason)
    return listed


def _marked_rows(change: dict[str, str]) -> dict[str, str]:
    """Return the column values of the rows at which a change is accepted, and under `what` its kind."""
    if change["probe"] == MACHINE:
        return {"run_id": change["first_run"], "what": "machine"}
    of_series = {name: change[name] for name in SERIES}
    if change["after"] == VANISHED:  # the first run without it has no row to mark
        return of_series | {"run_id": change["last_run_before"], "what": VANISHED}
    return of_series | {"run_id": change["first_run"], "what": change["metric"]}


def exclude(root: Path, run_id: str, reason: str = "", undo: bool = False) -> None:
    """Leave a run out of the analysis, or with `undo` take it back in."""
    if load(root, run_id=run_id, columns=[], include_excluded=True).empty:
        raise InputError(f"{root} has no run {run_id}")
    if undo:
        decisions.withdraw(root, "excluded", {"run_id": run_id})
    else:
        decisions.record(root, "excluded", {"run_id": run_id}, reason)
