"""What is different from before, since when, and what else changed that night."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tt_sceneseg.results.analysis import baseline, levels
from tt_sceneseg.results.analysis.baseline import INPUTS, KEY
from tt_sceneseg.results.store.schema import SERIES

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
}
TIMES = {"time": "time", "host_time": "host time"}
EARLY_NOISE = {"sim": 0.005, "card": 0.05}  # assumed until a series has a history; a host's is anyone's guess
NEEDED = ["run_id", "started_at", *SERIES, "status", "time_unit", "time_spread", "time_source", "max_abs_err"]
NEEDED += ["output_hash", "selection", "run_complete", "sample_hash", *INPUTS, *TIMES, *WORK, *CAUSES.values()]
NEEDED += ["git_dirty", "git_branch", "git_ref", "scheduled"]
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
    "machine_ratio",
]
Finding = dict[str, Any]
Test = Callable[[Any, Any], bool]


def find_changes(frame: pd.DataFrame, judged: str | None = None) -> pd.DataFrame:
    """One row for each step that has been neither undone nor accepted, the worse ones first.

    Runs of a dirty tree or of another branch are left out, except the run `judged`.
    `result.attrs["too_little_history"]` counts the series too short to show a small step, of `attrs["series"]`.
    """
    frame = _with_spreads(frame).reindex(columns=[*NEEDED, "accepted", "excluded"])
    frame = frame[~frame["excluded"].eq(True)].sort_values("started_at", kind="stable").reset_index(drop=True)
    keys = (*SERIES, *INPUTS, "sample_hash", "time_source")
    frame = frame.assign(**{name: frame[name].astype(object).fillna("") for name in keys if frame[name].hasnans})
    everything, frame = frame, baseline.history(frame, judged)
    findings: list[Finding] = []
    short = total = 0
    for _, rows in frame.groupby(["backend", baseline.machines(frame), *INPUTS], sort=False, observed=True):
        history = _History(rows, everything)
        findings += history.findings()
        short, total = short + history.short, total + len(history.series)
    result = pd.DataFrame(findings, columns=COLUMNS)
    rank = result["direction"].map({"worse": 0, "changed": 1, "better": 2})
    result = result.assign(rank=rank).sort_values(["rank", "since"], ascending=[True, False], kind="stable")
    result = result.drop(columns="rank").reset_index(drop=True)
    result.attrs = {"too_little_history": short, "series": total}
    return result


def _with_spreads(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows of format version 1 have only their samples."""
    if "time_samples" not in frame:
        return frame
    spreads = frame.reindex(columns=["time_spread"])["time_spread"].to_numpy(float, na_value=np.nan, copy=True)
    (lacking,) = np.nonzero(np.isnan(spreads) & frame["time_samples"].notna().to_numpy())
    samples = frame["time_samples"].to_numpy()[lacking]
    counts = np.array([len(each) for each in samples], int)
    for count in set(counts[counts > 2]):
        spreads[lacking[counts == count]] = levels.spread(np.stack(samples[counts == count]))
    return frame.assign(time_spread=spreads)


def regressions(changes: pd.DataFrame) -> pd.DataFrame:
    return changes[(changes["direction"] == "worse") & (changes["probe"] != MACHINE)]


class _History:
    """The rows of one backend, board and set of inputs, oldest first. Methods pass row numbers around."""

    def __init__(self, rows: pd.DataFrame, everything: pd.DataFrame) -> None:
        self.rows, self.everything = rows, everything
        self.night, runs = pd.factorize(rows["run_id"])
        self.nights = len(runs)
        self.series = list(rows.groupby([*KEY, "sample_hash"], sort=False, observed=True).indices.values())
        self.accepted = {
            row: words.split()
            for row, words in rows["accepted"].reset_index(drop=True).dropna().loc[lambda a: a != ""].items()
        }
        self.ran = ~rows["status"].eq("not_run").fillna(False).to_numpy(bool)
        self.short = 0
        self._keys: dict[str, set[tuple[str, ...]]] = {}  # by run

    def findings(self) -> Iterator[Finding]:
        gone = dict(self._vanished())
        yield from filter(None, gone.values())
        alive = [at for index, at in enumerate(self.series) if index not in gone]
        for metric in TIMES:
            yield from self._times(metric, set(gone))
        yield from self._exact(alive, "status", "status", _status_direction)
        yield from self._exact(alive, "output", "output_hash", lambda before, after: "changed")
        yield from self._work(alive)
        errors = self.rows["max_abs_err"].to_numpy(float, na_value=np.nan)
        for at in alive:
            at = at[np.isfinite(errors[at])]
            for step in self._steps(at, errors[at], same_error, operator.lt, "error"):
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
                if step := levels.from_least(values[at]):
                    direction = "worse" if step.after > step.before else "better"
                    found.append(self._finding(at, step, "work", direction) | {"count": name})
            yield from sorted(found, key=lambda finding: finding["direction"] != "worse")[:1]

    def _exact(
        self, alive: list[np.ndarray], metric: str, column: str, direction: Callable[[str, str], str]
    ) -> Iterator[Finding]:
        codes, names = pd.factorize(self.rows[column])

        def better(new: int, old: int) -> bool:
            return direction(names[old], names[new]) == "better"

        for at in alive:
            at = at[(codes[at] >= 0) & self.ran[at]]
            # A series that never gives the same bits twice would list every night.
            for step in self._steps(at, codes[at], operator.eq, better, metric)[-3:]:
                named = step._replace(before=names[step.before], after=names[step.after])
                yield self._finding(at, named, metric, direction(named.before, named.after))

    def _steps(self, at: np.ndarray, values: np.ndarray, same: Test, better: Test, metric: str) -> list[levels.Step]:
        starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1)] if len(values) else []
        stretches = [(int(start), values[start]) for start in starts]
        return levels.open_steps(stretches, same, better, self._accepted_at(at, metric))

    def _times(self, metric: str, gone: set[int]) -> Iterator[Finding]:
        raw, spreads = (self.rows[name].to_numpy(float, na_value=np.nan) for name in (metric, "time_spread"))
        if not (raw > 0).any():
            return
        source = self.rows["time_source"].to_numpy()
        # Times from another clock than the latest are another series.
        usable = (raw > 0) & (source == source[raw > 0][-1])
        timed = [at[usable[at]] for at in self.series]
        times = np.full((self.nights, len(timed)), np.nan)
        for index, at in enumerate(timed):
            times[self.night[at], index] = np.log(raw[at])
        variants = self.rows["variant"].iloc[[at[0] for at in self.series]]
        shift = levels.machine_shift(times, variants.isin(BASELINES).to_numpy())
        times -= shift[:, None]
        early = EARLY_NOISE.get(self.rows["backend"].iloc[0]) if metric == "time" else None
        for index, (at, sigma) in enumerate(zip(timed, levels.noise(times), strict=True)):
            is_short = len(at) <= levels.MIN_HISTORY
            self.short += metric == "time" and is_short and len(at) > 0 and index not in gone
            if index in gone or len(at) < 2 or (is_short and not early):
                continue
            values = times[self.night[at], index]
            sigmas = levels.nightly_noise(values, early if is_short and early else sigma, spreads[at])
            for step in self._time_steps(at, values, sigmas, metric, 1 if early else 2):
                old, new = at[step.at - 1 : step.at + 1]
                machine = np.exp(shift[self.night[new]] - shift[self.night[old]])
                measured = {"before": raw[old], "after": raw[new], "machine_ratio": machine}
                yield self._time_finding(at, step, metric) | measured
        yield from self._machine(metric, shift, (~np.isnan(times)).sum(axis=1) >= 2)

    def _machine(self, metric: str, shift: np.ndarray, informed: np.ndarray) -> Iterator[Finding]:
        at, shift = np.unique(self.night, return_index=True)[1][informed], shift[informed]
        if len(at) > levels.MIN_HISTORY:
            sigmas = np.full(len(at), levels.noise(shift[:, None])[0])
            for step in self._time_steps(at, shift, sigmas, "machine", 2):
                yield self._time_finding(at, step, metric) | dict.fromkeys(KEY, MACHINE)

    def _time_steps(
        self, at: np.ndarray, values: np.ndarray, sigmas: np.ndarray, what: str, earliest: int
    ) -> list[levels.Step]:
        def same(a: float, b: float) -> bool:
            return abs(a - b) < max(levels.MIN_STEP, sigmas[-1])

        stretches, accepted = levels.levels(values, sigmas, earliest), self._accepted_at(at, what)
        return levels.open_steps(stretches, same, operator.lt, accepted, lasting=levels.MIN_HISTORY)

    def _time_finding(self, at: np.ndarray, step: levels.Step, metric: str) -> Finding:
        step = step._replace(before=float(np.exp(step.before)), after=float(np.exp(step.after)))
        return self._finding(at, step, metric, "worse" if step.after > step.before else "better")

    def _vanished(self) -> Iterator[tuple[int, Finding | None]]:
        """A series that a later run lacks, though it was asked for the same cases as a run that had it."""
        first_rows = np.unique(self.night, return_index=True)[1]
        runs = self.rows.iloc[first_rows]
        selection = pd.factorize(runs["selection"].fillna(""))[0]
        finished = ~runs["run_complete"].eq(False).fillna(False).to_numpy(bool)
        for index, at in enumerate(self.series):
            later = np.arange(self.night[at[-1]] + 1, self.nights)
            if len(later) and len(
                later := later[finished[later] & np.isin(selection[later], selection[self.night[at]])]
            ):
                rows, last = np.array([at[-1], first_rows[later[0]]]), self.rows.iloc[at[-1]]
                is_known = VANISHED in self.accepted.get(at[-1], ()) or self._has(runs["run_id"].iloc[later[0]], last)
                step = levels.Step(1, last["status"], VANISHED)
                yield index, None if is_known else self._finding(rows, step, "status", "worse")

    def _has(self, run_id: str, row: pd.Series) -> bool:
        """Whether the run has the case after all: on another board, or with another sample."""
        if run_id not in self._keys:
            keys = self.everything.loc[self.everything["run_id"] == run_id, KEY]
            self._keys[run_id] = set(keys.itertuples(index=False, name=None))
        return tuple(row[KEY]) in self._keys[run_id]

    def _accepted_at(self, at: np.ndarray, what: str) -> int:
        marked = [row for row, words in self.accepted.items() if what in words]
        return int(np.flatnonzero(np.isin(at, marked)).max(initial=-1)) if marked else -1

    def _finding(self, at: np.ndarray, step: levels.Step, metric: str, direction: str) -> Finding:
        old, new = (self.rows.iloc[at[step.at + offset]] for offset in (-1, 0))
        causes = {
            name: column for name, column in CAUSES.items() if old["case"] == new["case"] or name != "kernel source"
        }
        pairs = {name: (_short(old[column]), _short(new[column])) for name, column in causes.items()}
        return {
            **(old if step.after == VANISHED else new)[SERIES].to_dict(),
            "metric": metric,
            "direction": direction,
            "before": step.before,
            "after": step.after,
            "ratio": step.after / step.before if metric in (*TIMES, "error", "work") and step.before else np.nan,
            "last_run_before": old["run_id"],
            "first_run": new["run_id"],
            "since": new["started_at"],
            "differed": "; ".join(f"{name} {was} → {now}" for name, (was, now) in pairs.items() if was != now),
        }


def _short(value: Any) -> str:
    if pd.isna(value):
        return "none"
    return str(value)[:10] if len(str(value)) in (40, 64) else str(value)


def same_error(a: float, b: float) -> bool:
    return max(a, b) <= max(ERROR_RATIO * min(a, b), ERROR_FLOOR)


def _status_direction(before: str, after: str) -> str:
    return "worse" if before == "passed" else "better" if after == "passed" else "changed"
