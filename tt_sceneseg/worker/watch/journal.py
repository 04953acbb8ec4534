"""The list of the files that a watch's workers have read and written. From it the run knows which files to watch.

It is a file and no message, so that any thread of a probe can add to it at any moment.
"""

import hashlib
import json
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.system.files import PACKAGE, Tail

# In the folder that the run and its workers share.
JOURNAL_FILE = "journal"
STOP_FILE = "stop"  # while it exists, the worker is to give up its request

CPP = (".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".hh", ".inl", ".inc")
LARGEST_DIGESTED = 2**20  # bytes
STANDARD_LIBRARY = f"{sysconfig.get_path('stdlib')}/"


class Version(NamedTuple):
    """What a file was at one moment. Both fields are None for a file that was not there."""

    stamp: str | None  # every save changes it
    digest: str | None  # of the content; None for a large file


class Entry(NamedTuple):
    """One use of a file."""

    path: Path
    version: Version | None  # as it was just before it was read, or None if it was written


def stamp_of(path: Path) -> str | None:
    """Give a text that changes whenever the file is saved, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def version_of(path: Path) -> Version:
    stamp = stamp_of(path)  # first, so that a save during the reading shows as a later change
    with suppress(OSError):
        if path.stat().st_size <= LARGEST_DIGESTED:
            return Version(stamp, hashlib.sha256(path.read_bytes()).hexdigest())
    return Version(stamp, None)


def is_editable(path: str | Path) -> bool:
    """Say whether a file is the user's or this package's, and not one of Python or of an installed library."""
    name = str(path)
    if name.startswith(f"{PACKAGE}/"):
        return True
    return not (name.startswith(STANDARD_LIBRARY) or "/site-packages/" in name or "/dist-packages/" in name)


class Journal:
    """The journal in a watch's folder. Workers add to it, and the run reads it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL_FILE
        self._path.touch()
        self._tail = Tail(self._path)

    def add(self, entry: Entry) -> None:
        with self._path.open("a") as stream:
            stream.write(json.dumps([str(entry.path), entry.version]) + "\n")

    def news(self) -> Iterator[Entry]:
        """Yield the entries that this object has not yielded before."""
        for line in self._tail.lines():
            path, version = json.loads(line)
            yield Entry(Path(path), version and Version(*version))
