"""What the user has accepted or excluded. Each decision is a small JSON file, and the rows stay as they are."""

import hashlib
import json
import warnings
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from tt_sceneseg.system import files

Kind = Literal["accepted", "excluded"]


def _path(root: Path, kind: Kind, rows: dict[str, str]) -> Path:
    return (
        root / "decisions" / f"{kind}-{hashlib.sha256(json.dumps(rows, sort_keys=True).encode()).hexdigest()[:16]}.json"
    )


def record(root: Path, kind: Kind, rows: dict[str, str], reason: str = "") -> None:
    """Mark the rows whose columns have these values. `run_id` is always one of them."""
    decision = {"kind": kind, "rows": rows, "reason": reason, "at": datetime.now(timezone.utc).isoformat()}
    with files.replacing(_path(root, kind, rows)) as draft:
        draft.write_text(json.dumps(decision, indent=1) + "\n")


def withdraw(root: Path, kind: Kind, rows: dict[str, str]) -> None:
    _path(root, kind, rows).unlink(missing_ok=True)


def apply(root: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `excluded`, and `accepted`: the words that name what was accepted at that row, or nothing."""
    excluded, accepted = np.zeros(len(frame), bool), np.full(len(frame), "", object)
    paths = sorted((root / "decisions").glob("*.json"))
    runs = frame.groupby("run_id", sort=False).indices if paths else {}
    for path in paths:
        try:
            decision = json.loads(path.read_text())
            kind, rows = decision["kind"], dict(decision["rows"])
            at, what = np.asarray(runs.get(rows.pop("run_id"), []), int), rows.pop("what", "")
        except (OSError, ValueError, KeyError, TypeError) as error:
            warnings.warn(f"skipped damaged file {path}: {error!r}", stacklevel=3)
            continue
        for name in rows.keys() & set(frame.columns):
            at = at[frame[name].iloc[at].fillna("").to_numpy() == rows[name]]
        if kind == "excluded":
            excluded[at] = True
        else:
            accepted[at] += f" {what}"
    return frame.assign(excluded=excluded, accepted=accepted)
