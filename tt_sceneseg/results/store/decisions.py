"""What the user has accepted or excluded. Each decision is a small JSON file, and the rows stay as they are."""

import hashlib
import json
import warnings
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from tt_sceneseg.system import files

Kind = Literal["accepted", "excluded"]
FOLDER = "decisions"


class _Decision(NamedTuple):
    kind: Kind
    run_id: str
    what: str  # the kind of change that is accepted
    values: dict[str, str]  # of other columns, that the marked rows have


def record(root: Path, kind: Kind, rows: dict[str, str], reason: str = "") -> None:
    """Mark the rows whose columns have these values. `run_id` is always one of them."""
    decision = {"kind": kind, "rows": rows, "reason": reason, "at": datetime.now(timezone.utc).isoformat()}
    with files.replacing(_path(root, kind, rows)) as draft:
        draft.write_text(json.dumps(decision, indent=1) + "\n")


def withdraw(root: Path, kind: Kind, rows: dict[str, str]) -> None:
    """Take back what `record` did with the same arguments."""
    _path(root, kind, rows).unlink(missing_ok=True)


def _path(root: Path, kind: Kind, rows: dict[str, str]) -> Path:
    digest = hashlib.sha256(json.dumps(rows, sort_keys=True).encode()).hexdigest()
    return root / FOLDER / f"{kind}-{digest[:16]}.json"


def apply(root: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `excluded`, and `accepted`: the words that name what was accepted at that row, or nothing."""
    excluded = np.zeros(len(frame), bool)
    accepted = np.full(len(frame), "", object)
    decisions = list(_read(root))
    rows_by_run = frame.groupby("run_id", sort=False).indices if decisions else {}
    for decision in decisions:
        rows = np.asarray(rows_by_run.get(decision.run_id, []), int)
        for name, value in decision.values.items():
            if name in frame:
                rows = rows[frame[name].iloc[rows].fillna("").to_numpy() == value]
        if decision.kind == "excluded":
            excluded[rows] = True
        else:
            accepted[rows] += f" {decision.what}"
    return frame.assign(excluded=excluded, accepted=accepted)


def _read(root: Path) -> Iterator[_Decision]:
    """Yield the folder's decisions. A damaged file is skipped with a warning."""
    for path in sorted((root / FOLDER).glob("*.json")):
        try:
            stored = json.loads(path.read_text())
            values = dict(stored["rows"])
            run_id = str(values.pop("run_id"))
            what = values.pop("what", "")
            yield _Decision(stored["kind"], run_id, what, values)
        except (OSError, ValueError, KeyError, TypeError) as error:
            warnings.warn(f"skipped damaged file {path}: {error!r}", stacklevel=4)
