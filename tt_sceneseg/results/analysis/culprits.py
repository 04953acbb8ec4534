"""The commit behind a change: the command that finds it, and the answer once a night has looked."""

import json
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from tt_sceneseg.results.analysis.baseline import KEY, is_true
from tt_sceneseg.results.analysis.changes import regressions
from tt_sceneseg.results.analysis.metrics import BISECTABLE, CHECKS_AND_COUNTS, VANISHED
from tt_sceneseg.results.store.schema import CULPRITS_FILE
from tt_sceneseg.results.store.tables import load
from tt_sceneseg.system import files

ADDED_COLUMNS = ["good", "bad", "bisect", "culprit"]
SHOWN_OF_COMMIT = 12


def explained(root: Path, changes: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `good` and `bad` (commits), `bisect` and `culprit`. They are empty where they do not apply."""
    result = changes.assign(**dict.fromkeys(ADDED_COLUMNS, ""))
    worse = regressions(changes.loc[[_can_be_bisected(change) for change in changes.itertuples()]])
    if worse.empty:
        return result

    clean_rows = _clean_rows(root, {*worse["last_run_before"], *worse["first_run"]})
    for index, change in worse.to_dict("index").items():
        key = [change[column] for column in KEY]
        good = clean_rows.get((change["last_run_before"], *key))
        bad = clean_rows.get((change["first_run"], *key))
        if good and bad and good.git_commit != bad.git_commit:
            command = _bisect_command(good, bad, change)
            culprit = _answers(root, change["first_run"]).get(_name(change), "")
            result.loc[index, ADDED_COLUMNS] = [good.git_commit, bad.git_commit, command, culprit]
    return result


def _can_be_bisected(change: Any) -> bool:
    if change.metric == "checks":  # `bisect` looks for a lost check or count, but not for a lost time
        return any(name in CHECKS_AND_COUNTS for name in change.before.split(", "))
    return change.metric in BISECTABLE and change.after != VANISHED


def _clean_rows(root: Path, run_ids: set[str]) -> dict[tuple[str, ...], Any]:
    """Return these runs' rows that were measured at a commit with no edits, by run, probe, case and variant."""
    rows = load(root, run_id=list(run_ids), columns=["git_commit", "git_dirty", "reproduce"], include_excluded=True)
    rows = rows[rows["git_commit"].notna() & rows["reproduce"].notna() & ~is_true(rows["git_dirty"])]
    return {(row.run_id, row.probe, row.case, row.variant): row for row in rows.itertuples()}


def _bisect_command(good: Any, bad: Any, change: Mapping[str, Any]) -> str:
    commits = [good.git_commit[:SHOWN_OF_COMMIT], bad.git_commit[:SHOWN_OF_COMMIT]]
    sought = ["--variant", change["variant"], "--metric", change["metric"]]
    return shlex.join(["tt-sceneseg", "bisect", *commits, *_selection(bad.reproduce), *sought])


def _selection(reproduce: str) -> list[str]:
    """Return the flags of a row's `tt-sceneseg run` command that `bisect` takes too."""
    words = shlex.split(reproduce)[2:]
    selection = []
    for flag, value in zip(words[::2], words[1::2], strict=False):  # a last `--watcher` has no value, and drops out
        if flag != "--ref":
            selection += [flag, value]
    return selection


def record(root: Path, changes: Iterable[Mapping[str, Any]], answer: str) -> None:
    """Keep what bisecting these changes gave, in the folder of the run with which each began."""
    for change in changes:
        answers = _answers(root, change["first_run"]) | {_name(change): answer}
        with files.replacing(root / "runs" / change["first_run"] / CULPRITS_FILE) as draft:
            draft.write_text(json.dumps(answers, indent=1))


def _answers(root: Path, run_id: str) -> dict[str, str]:
    """Return the answers that a run's folder has, by the change's name. A missing or damaged file has none."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((root / "runs" / run_id / CULPRITS_FILE).read_bytes()))
    return {}


def _name(change: Mapping[str, Any]) -> str:
    return " ".join(change[column] for column in (*KEY, "metric"))
