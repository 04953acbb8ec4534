"""Where things are kept, and how a file is written so that no reader sees half of it."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tt_sceneseg.system.errors import InputError

PACKAGE = Path(__file__).parent.parent  # the folder `tt_sceneseg`


def home() -> Path:
    """The folder that holds the stand-in weights and Prefect's database."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(os.environ.get("TT_SCENESEG_HOME") or Path(state, "tt-sceneseg")).expanduser().absolute()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden file beside `path`, which takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sha256(*paths: Path) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            while chunk := stream.read(1 << 22):
                digest.update(chunk)
    return digest.hexdigest()


class Tail:
    """The lines of a file that is being written, each once."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def lines(self, ended: bool = False) -> Iterator[str]:
        with self._path.open("rb") as stream:
            stream.seek(self._offset)
            for line in (line for line in stream if ended or line.endswith(b"\n")):
                self._offset += len(line)
                yield line.decode(errors="replace").rstrip()


def writable(given: str | Path) -> Path:
    """The absolute path of an output, checked before work that may take hours."""
    path = Path(given).expanduser().absolute()
    folder = next((each for each in path.parents if each.exists()), path)
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written")
    return path
