"""What is different from before, since when, and what else changed that night."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tt_sceneseg.results import steps
from tt_sceneseg.results.schema import SERIES

MACHINE = "(machine)"  # stands for probe, case and variant in a finding about every series at once
VANISHED = "vanished"
BASELINES = ("stock", "plain")
ERROR_RATIO, ERROR_FLOOR = 1.25, 1e-7
WORK = {"macs": "multiply-adds", "dram_bytes": "DRAM bytes", "programs": "programs"}
CAUSES = {
    "commit": "git_commit",
    "kernel source": "kernel_hash",
    "ttnn": "ttnn_version",
    "SFPI": "sfpi_version",
    "torch": "torch_version",
    "firmware": "firmware",
    "driver": "driver",
    "clock": "clock_mhz",
    "grid": "grid",
    "weights": "weights_hash",
    "seed": "seed",
    "sample": "sample_hash",
    "channel order": "channel_order",
}
NEEDED = ["run_id", "started_at", *SERIES, "status", "time", "time_unit", "max_abs_err", "output_hash", "selection"]
NEEDED += ["run_complete", *WORK, *CAUSES.values()]
COLUMNS = [
    *SERIES,
    "metric",
    "direction",
    "before",
    "after",
    "ratio",
    "last_run_before",
    "first_run",
    "since",
    "differed",
    "count",
]
Finding = dict[str, Any]


def find_changes(frame: pd.DataFrame) -> pd.DataFrame:
    """One row for each step that has been neither undone nor accepted, the worse ones first.

    `result.attrs["too_little_history"]` counts the series whose time cannot be judged yet, of `attrs["series"]`.
    """
    frame = frame.reindex(columns=[*NEEDED, "accepted", "excluded"])
    frame = frame[~frame["excluded"].eq(True)].sort_values("started_at", kind="stable")
    frame = frame.assign(**{name: frame[name].astype(object).fillna("") for name in SERIES if frame[name].hasnans})
    findings: list[Finding] = []
    short = total = 0
    for _, rows in frame.groupby(SERIES[:3], sort=False, observed=True):
        history = _History(rows)
        findings += history.findings()
        short, total = short + history.short, total + len(history.series)
    result = pd.DataFrame(findings, columns=COLUMNS)
    rank = result["direction"].map({"worse": 0, "changed": 1, "better": 2})
    result = result.assign(rank=rank).sort_values(["rank", "since"], ascending=[True, False], kind="stable")
    result = result.drop(columns="rank").reset_index(drop=True)
    result.attrs = {"too_little_history": short, "series": total}
    return result


def regressions(changes: pd.DataFrame) -> pd.DataFrame:
    return changes[(changes["direction"] == "worse") & (changes["probe"] != MACHINE)]


class _History:
    """The rows of one backend, machine and board, oldest first. Methods pass row numbers around."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows
        self.night, runs = pd.factorize(rows["run_id"])
        self.nights = len(runs)
        self.series = list(rows.groupby(SERIES[3:], sort=False, observed=True).indices.values())
        self.accepted = {
            row: words.split()
            for row, words in rows["accepted"].reset_index(drop=True).dropna().loc[lambda a: a != ""].items()
        }
        self.ran = ~rows["status"].eq("not_run").fillna(False).to_numpy(bool)
        self.short = 0

    def findings(self) -> Iterator[Finding]:
        gone = dict(self._vanished())
        yield from filter(None, gone.values())
        alive = [at for index, at in enumerate(self.series) if index not in gone]
        yield from self._times(set(gone))
        yield from self._exact(alive, "status", "status", _status_direction)
        yield from self._exact(alive, "output", "output_hash", lambda before, after: "changed")
        yield from self._work(alive)
        errors = self.rows["max_abs_err"].to_numpy(float, na_value=np.nan)
        for at in alive:
            at = at[np.isfinite(errors[at])]
            for step in self._steps(at, errors[at], _same_error, "error"):
                yield self._finding(at, step, "error", "worse" if step.after > step.before else "better")

    def _work(self, alive: list[np.ndarray]) -> Iterator[Finding]:
        """Counts are exact, so the least that a right kernel has needed is the baseline. One finding for a series."""
        passed = self.rows["status"].eq("passed").fillna(False).to_numpy(bool)
        counts = {name: self.rows[name].to_numpy(float, na_value=np.nan) for name in WORK}
        for series in alive:
            found = []
            for name, values in counts.items():
                at = series[passed[series] & ~np.isnan(values[series])]
                at = at[max(self._accepted_at(at, "work"), 0) :]
                if step := steps.from_least(values[at]):
                    direction = "worse" if step.after > step.before else "better"
                    found.append(self._finding(at, step, "work", direction) | {"count": name})
            yield from sorted(found, key=lambda finding: finding["direction"] != "worse")[:1]

    def _exact(
        self, alive: list[np.ndarray], metric: str, column: str, direction: Callable[[str, str], str]
    ) -> Iterator[Finding]:
        codes, names = pd.factorize(self.rows[column])
        for at in alive:
            at = at[(codes[at] >= 0) & self.ran[at]]
            # A series that never gives the same bits twice would list every night.
            for step in self._steps(at, codes[at], lambda a, b: a == b, metric)[-3:]:
                named = step._replace(before=names[step.before], after=names[step.after])
                yield self._finding(at, named, metric, direction(named.before, named.after))

    def _steps(
        self, at: np.ndarray, values: np.ndarray, same: Callable[[Any, Any], bool], metric: str
    ) -> list[steps.Step]:
        starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1)] if len(values) else []
        return steps.open_steps([(int(start), values[start]) for start in starts], same, self._accepted_at(at, metric))

    def _times(self, gone: set[int]) -> Iterator[Finding]:
        raw = self.rows["time"].to_numpy(float, na_value=np.nan)
        timed = [at[raw[at] > 0] for at in self.series]
        times = np.full((self.nights, len(timed)), np.nan)
        for index, at in enumerate(timed):
            times[self.night[at], index] = np.log(raw[at])
        shift = steps.machine_shift(
            times, self.rows["variant"].iloc[[at[0] for at in self.series]].isin(BASELINES).to_numpy()
        )
        times -= shift[:, None]
        for index, (at, sigma) in enumerate(zip(timed, steps.noise(times), strict=True)):
            if index not in gone:
                self.short += 0 < len(at) <= steps.MIN_HISTORY
                yield from self._time_steps(at, times[self.night[at], index], sigma, "time")
        first_rows = np.unique(self.night, return_index=True)[1]
        informed = (~np.isnan(times)).sum(axis=1) >= 2
        shift, first_rows = shift[informed], first_rows[informed]
        for finding in self._time_steps(first_rows, shift, steps.noise(shift[:, None])[0], "machine"):
            yield finding | dict.fromkeys(SERIES[3:], MACHINE)

    def _time_steps(self, at: np.ndarray, values: np.ndarray, sigma: float, what: str) -> Iterator[Finding]:
        if len(values) <= steps.MIN_HISTORY:
            return
        tolerance = max(steps.MIN_STEP, sigma)
        stretches = steps.levels(values, sigma)
        for step in steps.open_steps(stretches, lambda a, b: abs(a - b) < tolerance, self._accepted_at(at, what)):
            step = step._replace(before=float(np.exp(step.before)), after=float(np.exp(step.after)))
            yield self._finding(at, step, "time", "worse" if step.after > step.before else "better")

    def _vanished(self) -> Iterator[tuple[int, Finding | None]]:
        """A series that a later run lacks, though it was asked for the same cases as a run that had it."""
        first_rows = np.unique(self.night, return_index=True)[1]
        runs = self.rows.iloc[first_rows]
        selection = pd.factorize(runs["selection"].fillna(""))[0]
        finished = ~runs["run_complete"].eq(False).fillna(False).to_numpy(bool)
        for index, at in enumerate(self.series):
            later = np.arange(self.night[at[-1]] + 1, self.nights)
            later = (
                later[finished[later] & np.isin(selection[later], selection[self.night[at]])] if len(later) else later
            )
            if len(later):
                rows, step = (
                    np.array([at[-1], first_rows[later[0]]]),
                    steps.Step(1, self.rows["status"].iloc[at[-1]], VANISHED),
                )
                yield (
                    index,
                    None if VANISHED in self.accepted.get(at[-1], ()) else self._finding(rows, step, "status", "worse"),
                )

    def _accepted_at(self, at: np.ndarray, what: str) -> int:
        marked = [row for row, words in self.accepted.items() if what in words]
        return int(np.flatnonzero(np.isin(at, marked)).max(initial=-1)) if marked else -1

    def _finding(self, at: np.ndarray, step: steps.Step, metric: str, direction: str) -> Finding:
        old, new = (self.rows.iloc[at[step.at + offset]] for offset in (-1, 0))
        causes = (
            CAUSES
            if old["case"] == new["case"]
            else {k: v for k, v in CAUSES.items() if k not in ("sample", "kernel source")}
        )
        pairs = {name: (_short(old[column]), _short(new[column])) for name, column in causes.items()}
        return {
            **old[SERIES].to_dict(),
            "metric": metric,
            "direction": direction,
            "before": step.before,
            "after": step.after,
            "ratio": step.after / step.before if metric in ("time", "error", "work") and step.before else np.nan,
            "last_run_before": old["run_id"],
            "first_run": new["run_id"],
            "since": new["started_at"],
            "differed": "; ".join(f"{name} {was} → {now}" for name, (was, now) in pairs.items() if was != now),
        }


def _short(value: Any) -> str:
    if pd.isna(value):
        return "none"
    return str(value)[:10] if len(str(value)) in (40, 64) else str(value)


def _same_error(a: float, b: float) -> bool:
    return max(a, b) <= max(ERROR_RATIO * min(a, b), ERROR_FLOOR)


def _status_direction(before: str, after: str) -> str:
    return "worse" if before == "passed" else "better" if after == "passed" else "changed"
