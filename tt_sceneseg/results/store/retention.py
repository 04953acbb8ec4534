"""Delete the files that we wrote into old runs' folders. The result rows are elsewhere, and are never touched.

A user may keep files of their own anywhere in such a folder. So a file goes only if it is known to be ours: by its
place and name, or because a row of the run names it. The manifest, the profile and the culprits are small and cannot
be had again, so they stay.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

from filelock import FileLock, Timeout

from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.schema import FILE_COLUMNS, RUN_ID

LOCK_FILE = ".lock"  # a run holds it for as long as it is going

# These patterns are for paths inside a run's folder.
SHARE = r"shares/[^/]+-[0-9a-f]{6}"  # one card's part of a split night, which is laid out like the run's own folder
WORKER = rf"({SHARE}/)?worker-\d+"
DRAFT = r"\.[0-9a-f]{32}\.tmp"  # what `files.replacing` leaves if it is killed
OUR_FILES = [
    r"report\.html",
    rf"({SHARE}/)?(reset\.log|{DRAFT})",
    rf"{SHARE}/(share\.json|manifest\.json|pulse|revoked|\.lock)",
    rf"{SHARE}/(cases|attempts)/({RUN_ID.pattern}\.parquet|{DRAFT})",
    rf"{WORKER}/(output\.log|stack\.txt|stage\.txt|triage\.txt|dprint\.txt|sites\.json)",
    # What ttnn writes for a worker:
    rf"{WORKER}/generated/watcher/(watcher\.log|kernel_names\.txt|kernel_elf_paths\.txt)",
    rf"{WORKER}/generated/inspector/(startup|kernels|programs_log|mesh_devices_log|mesh_workloads_log)\.yaml",
    rf"{WORKER}/generated/fabric/\w+_\d+_of_\d+\.yaml",
]
OUR_FOLDERS = [
    "shares",
    rf"{SHARE}(/cases|/attempts)?",
    rf"{WORKER}(/generated(/watcher|/inspector|/fabric|/dprint)?)?",
]
OUR_FILE = re.compile("|".join(OUR_FILES))
OUR_FOLDER = re.compile("|".join(OUR_FOLDERS))
EVIDENCE_SUFFIXES = (".npz", ".png", ".jpg", ".gz")  # with none left, a folder's rows need not be read every night


def prune(root: Path, days: float, but: str) -> None:
    """Delete the reports, evidence and workers' output of the runs that began over `days` ago, but for one run.

    A run that is going now, as when it is being resumed, is left alone.
    """
    oldest_kept = f"{datetime.now(timezone.utc) - timedelta(days=days):%Y%m%dT%H%M%SZ}"  # a run's id starts like this
    for folder in (root / "runs").iterdir():
        is_old_run = RUN_ID.fullmatch(folder.name) and folder.name < oldest_kept and folder.name != but
        if is_old_run and _is_real_folder(folder) and not is_going(folder):
            _prune_run(root, folder)


def is_going(folder: Path) -> bool:
    """Say whether the run with this folder is under way."""
    try:
        with FileLock(folder / LOCK_FILE, timeout=0):
            return False
    except Timeout:
        return True


def _prune_run(root: Path, run_folder: Path) -> None:
    """Delete our files, and then those of our folders that are empty."""
    paths = list(_inside_our_folders(run_folder, run_folder))
    may_have_evidence = any(path.suffix in EVIDENCE_SUFFIXES for path in paths)
    evidence = _named_by_rows(root, run_folder.name) if may_have_evidence else set()
    for path in paths:
        inside = path.relative_to(run_folder).as_posix()
        if path.is_symlink():
            continue
        if path.is_dir():
            if OUR_FOLDER.fullmatch(inside) and not any(path.iterdir()):
                path.rmdir()
        elif OUR_FILE.fullmatch(inside) or path in evidence:
            path.unlink()


def _inside_our_folders(folder: Path, run_folder: Path) -> Iterator[Path]:
    """Yield what a folder holds, and before each folder of ours what that holds. A link is never followed."""
    for path in folder.iterdir():
        if _is_real_folder(path) and OUR_FOLDER.fullmatch(path.relative_to(run_folder).as_posix()):
            yield from _inside_our_folders(path, run_folder)
        yield path


def _named_by_rows(root: Path, run_id: str) -> set[Path]:
    """Return the paths that a run's rows give as their files."""
    rows = tables.rows_of(root, "cases", run_id)
    return {root / row[column] for row in rows for column in FILE_COLUMNS if row.get(column)}


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
