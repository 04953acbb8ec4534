"""A temporary folder for commits' files that is deleted however we end, SIGKILL included.

The folder is in use for as long as a file in it is locked, and Linux drops that lock with its last holder. A janitor
process, which is this file run as a script, waits for that. If the janitor is killed too, the next run sweeps up.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

PREFIX = "tt-sceneseg-commits-"
LOCK_FILE = "in-use.lock"


class Scratch(NamedTuple):
    folder: Path
    lock: int  # a process that inherits this descriptor keeps the folder too


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    sweep()
    folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    draft = folder / "not-locked-yet"  # so that no sweep sees the file before it is locked
    with draft.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        draft.rename(folder / LOCK_FILE)
        janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(folder)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        try:
            yield Scratch(folder, lock.fileno())
        finally:
            _delete(folder)
            janitor.kill()
            janitor.wait()


def sweep() -> None:
    """Delete this user's folders that no live process holds."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                _delete_when_free(folder, fcntl.LOCK_NB)


def _delete_when_free(folder: Path, flags: int = 0) -> None:
    with (folder / LOCK_FILE).open("r+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        _delete(folder)


def _delete(folder: Path) -> None:
    """Delete the lock file last, so that a sweep can finish a deletion that was cut short."""
    for part in folder.glob("*"):
        if part.is_dir():
            shutil.rmtree(part, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _delete_when_free(Path(sys.argv[1]))
