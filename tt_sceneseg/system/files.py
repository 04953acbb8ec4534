"""Says where things are kept, and reads and writes files that other processes use at the same time."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tt_sceneseg.system.errors import InputError

PACKAGE = Path(__file__).parent.parent  # the folder `tt_sceneseg`
CHUNK_BYTES = 4 * 2**20


def home() -> Path:
    """Returns the folder that holds the stand-in weights and Prefect's database."""
    state_folder = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    folder = os.environ.get("TT_SCENESEG_HOME") or Path(state_folder, "tt-sceneseg")
    return Path(folder).expanduser().absolute()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden file beside `path`, which takes its place if the block succeeds.

    So no reader ever sees half of the new file, and a failure leaves the old one as it was.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sha256(*paths: Path) -> str:
    """Returns the hash of the files' contents, one after another, in hexadecimal."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


class Tail:
    """Follows a file that is being written, and gives each of its lines once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes_given = 0

    def lines(self, ended: bool = False) -> Iterator[str]:
        """Yields the lines that are new. An unfinished line is kept for later, unless the writer has `ended`."""
        with self._path.open("rb") as stream:
            stream.seek(self._bytes_given)
            for line in stream:
                if not ended and not line.endswith(b"\n"):
                    return
                self._bytes_given += len(line)
                yield line.decode(errors="replace").rstrip()


def writable(given: str | Path) -> Path:
    """Returns the absolute path of an output file, or raises InputError if it could not be written.

    Call it before work that may take hours. Missing folders are no fault, since they are made when it is written.
    """
    path = Path(given).expanduser().absolute()
    nearest_existing = next((parent for parent in path.parents if parent.exists()), path)
    can_create = nearest_existing.is_dir() and os.access(nearest_existing, os.W_OK)
    if path.is_dir() or not can_create:
        raise InputError(f"{path} cannot be written")
    return path


def writable_folder(given: Path | None) -> None:
    """Raises InputError if a folder is given, and no file could be written into it."""
    if given:
        writable(given / "a file")


def end_of(log: Path, size: int) -> str:
    """Returns the last bytes of a log as text. It is empty if there is no log."""
    with suppress(OSError), log.open("rb") as stream:
        length = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, length - size))
        return stream.read().decode(errors="replace")
    return ""
