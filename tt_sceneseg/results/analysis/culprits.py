"""The commit behind a change: the command that finds it, and the answer once a night has looked."""

import json
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from tt_sceneseg.results.analysis.baseline import KEY
from tt_sceneseg.results.analysis.changes import VANISHED, regressions
from tt_sceneseg.results.store.schema import CULPRITS_FILE
from tt_sceneseg.results.store.tables import load
from tt_sceneseg.system import files

METRICS = ("status", "error", "work", "time")  # that can be bisected


def explained(root: Path, changes: pd.DataFrame) -> pd.DataFrame:
    """With the columns `good` and `bad` (commits), `bisect` and `culprit`. They are empty where they do not apply."""
    result = changes.assign(good="", bad="", bisect="", culprit="")
    worse = regressions(changes[changes["metric"].isin(METRICS) & (changes["after"] != VANISHED)])
    if worse.empty:
        return result
    runs = {*worse["last_run_before"], *worse["first_run"]}
    rows = load(root, run_id=list(runs), columns=["git_commit", "git_dirty", "reproduce"], include_excluded=True)
    rows = rows[rows["git_commit"].notna() & rows["reproduce"].notna() & ~rows["git_dirty"].fillna(False)]
    clean = {(row.run_id, row.probe, row.case, row.variant): row for row in rows.itertuples()}
    for index, change in worse.iterrows():
        old, new = (clean.get((change[run], *change[KEY])) for run in ("last_run_before", "first_run"))
        if old and new and old.git_commit != new.git_commit:
            words = ["tt-sceneseg", "bisect", old.git_commit[:12], new.git_commit[:12], *_selection(new.reproduce)]
            command = shlex.join([*words, "--variant", change["variant"], "--metric", change["metric"]])
            culprit = _answers(root, change["first_run"]).get(_name(change), "")
            result.loc[index, ["good", "bad", "bisect", "culprit"]] = old.git_commit, new.git_commit, command, culprit
    return result


def record(root: Path, changes: Iterable[Mapping[str, Any]], answer: str) -> None:
    for change in changes:
        answers = _answers(root, change["first_run"]) | {_name(change): answer}
        with files.replacing(root / "runs" / change["first_run"] / CULPRITS_FILE) as draft:
            draft.write_text(json.dumps(answers, indent=1))


def _answers(root: Path, run_id: str) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((root / "runs" / run_id / CULPRITS_FILE).read_bytes()))
    return {}


def _name(change: Mapping[str, Any]) -> str:
    return " ".join(change[column] for column in (*KEY, "metric"))


def _selection(reproduce: str) -> list[str]:
    """Its flags come in pairs, but for a last `--watcher`."""
    words = shlex.split(reproduce)[2:]
    return [word for pair in zip(words[::2], words[1::2], strict=False) if pair[0] != "--ref" for word in pair]
