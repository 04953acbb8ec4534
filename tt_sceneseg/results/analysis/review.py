"""One run in the light of its history."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tt_sceneseg.results.analysis import baseline, culprits, verdict
from tt_sceneseg.results.analysis.baseline import INPUTS, KEY
from tt_sceneseg.results.analysis.changes import MACHINE, NEEDED, VANISHED, find_changes, regressions
from tt_sceneseg.results.store import decisions
from tt_sceneseg.results.store.schema import SERIES
from tt_sceneseg.results.store.tables import load
from tt_sceneseg.system.errors import InputError

WORDS = {0: "PASSED", 1: "FAILED", 3: "NOT ALL MEASURED"}


@dataclass(frozen=True)
class Review:
    root: Path
    run: pd.DataFrame
    attempts: pd.DataFrame
    history: pd.DataFrame  # of the run's backend, boards and inputs, up to the run
    changes: pd.DataFrame  # of what the run was asked to measure, and of its machine
    is_aside: bool  # the run is judged against the baseline, and does not join it

    @staticmethod
    def of(root: Path, run_id: str | None = None) -> "Review":
        """The latest run, unless one is named."""
        rows = load(root, columns=NEEDED, include_excluded=True)
        chosen = rows[rows["run_id"] == run_id] if run_id else rows[~rows["excluded"]]
        if chosen.empty:
            raise InputError(f"{root} has no run {run_id}" if run_id else f"{root} holds no runs yet")
        last = chosen.iloc[-1]
        run_id, ours = str(last["run_id"]), rows["run_id"] == last["run_id"]
        machines, setting = baseline.machines(rows), rows[["backend", *INPUTS]].astype(object).fillna("")
        alike = machines.isin(machines[ours]) & (setting == setting[ours].iloc[0]).all(axis=1)
        rows = rows[alike & (rows["started_at"] <= last["started_at"]) & ~rows["excluded"]]
        history = baseline.history(rows, run_id)
        is_aside = bool(baseline.is_aside(rows)[rows["run_id"] == run_id].any())
        run = load(root, run_id=run_id, include_excluded=True)
        has_attempts = (root / "attempts").is_dir()
        attempts = (
            load(root, run_id=run_id, table="attempts", include_excluded=True) if has_attempts else pd.DataFrame()
        )
        changes = culprits.explained(root, _about(run, history, find_changes(rows, run_id)))
        return Review(root, run, attempts, history, changes, is_aside)

    @property
    def run_id(self) -> str:
        return str(self.run["run_id"].iloc[0])

    @property
    def report(self) -> Path:
        return self.root / "runs" / self.run_id / "report.html"

    @property
    def regressions(self) -> pd.DataFrame:
        return regressions(self.changes)

    @property
    def worse(self) -> int:
        """A variant counts once, in however many ways it is worse."""
        return len(self.regressions[KEY].drop_duplicates())

    @property
    def fails_on_regression(self) -> bool:
        return bool(self.worse and self.run["fail_on_regression"].fillna(False).any())

    @property
    def exit_status(self) -> int:
        return 1 if self.fails_on_regression else verdict.exit_status(self.run)

    @property
    def verdict(self) -> str:
        run = self.run
        flaky = int(((run["status"] == "passed") & (run["attempts"].fillna(0) > 1)).sum())
        parts = [verdict.tally(run["status"]) + f", {flaky} flaky" * bool(flaky)]
        parts += [f"{self.worse} worse than before"] * bool(self.worse)
        parts += ["the run is incomplete"] * (not run["run_complete"].all())
        return f"{WORDS[self.exit_status]}: {'; '.join(parts)}"


def _about(run: pd.DataFrame, history: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """An old step in a series that the run was not asked to measure is none of its business."""

    def keys(rows: pd.DataFrame, *more: pd.Series) -> list[tuple[str, ...]]:
        return list(zip(*more, *(rows[name] for name in KEY), strict=True))

    measured = set(keys(run, baseline.machines(run)))
    asked = set(keys(history.loc[history["selection"] == run["selection"].iloc[0], KEY].drop_duplicates()))
    ours = [
        key in measured or key[1] == MACHINE or (after == VANISHED and key[1:] in asked)
        for key, after in zip(keys(changes, baseline.machines(changes)), changes["after"], strict=True)
    ]
    return changes.loc[ours].reset_index(drop=True)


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
