"""What is different from before, since when, and what else changed that night.

`series` says which rows belong together. `presence`, `time_changes` and `exact_changes` find the changes of each
history, and this module makes one table of them. docs/changes.md gives the rules in words.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tt_sceneseg.results.analysis import baseline, exact_changes, judge, noise, series
from tt_sceneseg.results.analysis.baseline import INPUTS, KEY, is_true
from tt_sceneseg.results.analysis.history import History, Series
from tt_sceneseg.results.analysis.metrics import ABSENT, MACHINE, TIMES, VANISHED, Change
from tt_sceneseg.results.analysis.presence import Presence
from tt_sceneseg.results.analysis.time_changes import SHORT_HISTORY, Times, Unjudged
from tt_sceneseg.results.store.schema import SERIES

CAUSES = {  # what else may have differed, and its column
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
HASH_LENGTHS = (40, 64)  # of a commit and of a SHA-256
SHOWN_OF_HASH = 10
NEEDED = [  # the stored columns that the analysis reads
    *("schema_version", "run_id", "started_at", "run_complete", "selection", "scheduled"),
    *("git_dirty", "git_branch", "git_ref"),
    *SERIES,
    *INPUTS,
    "sample_hash",
    *("status", "max_abs_err", "output_hash", "floor_ns", "time_unit", "time_spread", "time_source"),
    *exact_changes.MEASURES.values(),
    *CAUSES.values(),
]
COLUMNS = [
    *SERIES,
    *("metric", "direction", "before", "after", "ratio"),
    *("last_run_before", "first_run", "since", "differed"),
    *("count", "machine_ratio", "against"),
]
ORDER = (judge.WORSE, judge.CHANGED, judge.BETTER)


def find_changes(frame: pd.DataFrame, judged: str | None = None) -> pd.DataFrame:
    """Return one row for each change that has been neither undone nor accepted, the worse ones first.

    Runs of a dirty tree or of another branch are left out, except the run `judged`.

    `result.attrs["unjudged"]` has, by name, the series whose time could not be judged closely, and why.
    `attrs["too_little_history"]` counts those that are too short; only series of the run `judged`, or else of the
    latest run, are among them. `attrs["series"]` counts all series.
    """
    rows = _with_spreads(frame).reindex(columns=[*NEEDED, "accepted", "excluded"])
    rows = rows[~is_true(rows["excluded"])].sort_values("started_at", kind="stable", ignore_index=True)
    return of_numbered(series.numbered(rows, judged), rows, judged).drop(columns="series")


def regressions(changes: pd.DataFrame) -> pd.DataFrame:
    """Return the changes for the worse, but for those of the machine, which are no kernel's fault."""
    return changes[(changes["direction"] == judge.WORSE) & (changes["probe"] != MACHINE)]


def of_numbered(rows: pd.DataFrame, all_rows: pd.DataFrame, judged: str | None) -> pd.DataFrame:
    """Do the work of `find_changes` for rows from `series.numbered`, and keep the column `series` in the result.

    A case that one of these runs has in `all_rows`, as on another board, has not vanished from it.
    """
    rows = baseline.history(rows, judged)
    latest_run = judged or next(iter(rows["run_id"].tail(1)), None)
    changes: list[Change] = []
    unjudged: dict[str, Unjudged] = {}
    series_count = 0
    for _, frame in rows.groupby("history", sort=False):
        history = History(frame)
        presence = Presence(history, all_rows)
        times = {metric: Times(history, metric, presence.alive) for metric in TIMES}

        changes += presence.vanished()
        changes += presence.broken_from_the_start()
        for of_metric in times.values():
            changes += of_metric.changes
        changes += exact_changes.find(history, presence.alive)

        series_count += len(history.series)
        for one_series, why in times["time"].unjudged:
            is_of_latest_run = _is_timed_in(history, one_series, latest_run)
            # With no run to judge, a series that is too noisy is named for as long as its changes would be listed.
            if is_of_latest_run or (judged is None and why.reason != SHORT_HISTORY):
                unjudged[" ".join([history.backend, *one_series.key])] = why

    table = _table(changes, rows)
    short_count = sum(why.reason == SHORT_HISTORY for why in unjudged.values())
    table.attrs = {"too_little_history": short_count, "series": series_count, "unjudged": unjudged}
    return table


def _is_timed_in(history: History, one_series: Series, run_id: str | None) -> bool:
    if run_id not in history.run_ids:
        return False
    is_of_run = history.night_of_row[one_series.rows] == history.run_ids.get_loc(run_id)
    return bool((history.numbers("time")[one_series.rows[is_of_run]] > 0).any())


def _with_spreads(frame: pd.DataFrame) -> pd.DataFrame:
    """Work out `time_spread` for the rows of format version 1, which have only their samples."""
    if "time_samples" not in frame:
        return frame
    spreads = frame.reindex(columns=["time_spread"])["time_spread"].to_numpy(float, na_value=np.nan, copy=True)
    lacking = np.flatnonzero(np.isnan(spreads) & frame["time_samples"].notna().to_numpy())
    samples = frame["time_samples"].to_numpy()[lacking]
    counts = np.array([len(of_row) for of_row in samples], int)
    for count in set(counts[counts > 2]):  # rows with equally many samples are done at once
        spreads[lacking[counts == count]] = noise.spread(np.stack(samples[counts == count]))
    return frame.assign(time_spread=spreads)


def _table(changes: list[Change], rows: pd.DataFrame) -> pd.DataFrame:
    """Return the changes as a table: by direction, and then the newest first."""
    labels = sorted({label for change in changes for label in (change.old_row, change.new_row)})
    shown = ["run_id", "started_at", "series", *SERIES, *CAUSES.values()]
    by_label = rows.loc[labels, shown].to_dict("index") if labels else {}
    lines = [_line(change, by_label[change.old_row], by_label[change.new_row]) for change in changes]
    lines.sort(key=lambda line: line["since"], reverse=True)
    lines.sort(key=lambda line: ORDER.index(line["direction"]))
    return pd.DataFrame(lines, columns=[*COLUMNS, "series"])


def _line(change: Change, old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Return one row of the table, given the stored rows from before and after the change."""
    subject = old if change.after == VANISHED else new
    line = {name: "" if pd.isna(subject[name]) else subject[name] for name in (*SERIES, "series")}
    if change.is_of_machine:
        line |= dict.fromkeys(KEY, MACHINE)
    details = {
        "ratio": change.ratio,
        "count": change.work_count,
        "machine_ratio": change.machine_ratio,
        "against": change.against,
    }
    line |= {name: value for name, value in details.items() if value is not None}
    return line | {
        "metric": change.metric,
        "direction": change.direction,
        "before": change.before,
        "after": change.after,
        "last_run_before": old["run_id"],
        "first_run": new["run_id"],
        "since": new["started_at"],
        "differed": _differed(old, new, is_one_case=old["case"] == new["case"] and change.before != ABSENT),
    }


def _differed(old: Mapping[str, Any], new: Mapping[str, Any], is_one_case: bool) -> str:
    """Say what else differs between two rows. The kernel sources of two cases differ anyway."""
    differences = []
    for name, column in CAUSES.items():
        if column == "kernel_hash" and not is_one_case:
            continue
        before = _short(old[column])
        after = _short(new[column])
        if before != after:
            differences.append(f"{name} {before} → {after}")
    return "; ".join(differences)


def _short(value: Any) -> str:
    if pd.isna(value):
        return "none"
    text = str(value)
    return text[:SHOWN_OF_HASH] if len(text) in HASH_LENGTHS else text
