"""Deleting old runs' files. The result rows are elsewhere, and are never touched."""

import shutil
from datetime import datetime, timedelta, timezone
from pathlib import Path

from filelock import FileLock, Timeout

from tt_sceneseg.results.store.schema import CULPRITS_FILE, MANIFEST_FILE, PROFILE_FILE, RUN_ID

KEPT = {MANIFEST_FILE, CULPRITS_FILE, PROFILE_FILE, ".lock"}  # small, and not to be had again


def prune(root: Path, days: float, but: str) -> None:
    """Reports, evidence and workers' output of the runs that began over `days` ago and are not going now."""
    oldest = f"{datetime.now(timezone.utc) - timedelta(days=days):%Y%m%dT%H%M%SZ}"
    for folder in (root / "runs").iterdir():
        is_old = RUN_ID.fullmatch(folder.name) and folder.name < oldest and folder.name != but
        if not is_old or folder.is_symlink() or not folder.is_dir() or is_going(folder):
            continue
        for path in (each for each in folder.iterdir() if each.name not in KEPT):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def is_going(folder: Path) -> bool:
    try:
        with FileLock(folder / ".lock", timeout=0):
            return False
    except Timeout:
        return True
