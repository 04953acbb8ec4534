"""The files that a round's verdict depends on, and whether they are still what they were."""

import importlib.util
import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import watchfiles

from tt_sceneseg.worker.watch.journal import CPP, Journal, Version, stamp_of, version_of

SOURCE_SUFFIXES = (".py", *CPP)
QUIET_S = 0.015  # a save is over when its files have not changed for this long
ABSENT_S = 0.5  # an editor may take this long to put back a file that it has moved away or emptied
STEP_MS = 5  # between two of watchfiles' looks at what the system has told it
LOOK_MS = 500  # between two looks of our own, for file systems that tell nothing, such as NFS


class Reader(NamedTuple):
    """On whose behalf a worker reads a file. A probe that is being listed has no case or variant."""

    probe: str
    case: str | None = None
    variant: str | None = None


class WatchedFiles:
    """Compares files with the versions that the round began with, or that a worker found when it first read them.

    The system's notices only say when to compare. So one that is lost can delay a round, and cannot hide a change.
    """

    def __init__(self, folder: Path, first_files: Iterable[Path]) -> None:
        """`folder` is the one that is shared with the workers."""
        self.readers: dict[Path, set[Reader]] = {}
        self._journal = Journal(folder)
        self._reader: Reader | None = None
        self._versions: dict[Path, Version] = {}
        self._sources_in: dict[Path, set[Path]] = {}  # by folder, so that a new one shows
        self._ignored: set[Path] = set()
        self._changed: set[Path] = set()  # since the round began
        for path in first_files:
            self._watch(path, version_of(path))

    def ignore(self, path: Path) -> None:
        self._ignored.add(path)
        self._versions.pop(path, None)

    def now_reading(self, reader: Reader) -> None:
        """Say on whose behalf the files are read from now on."""
        self._read_journal()
        self._reader = reader

    def have_changed(self, any_save: bool = False) -> bool:
        """Say whether a file has changed since the round began, or a source file has appeared beside one.

        A save that leaves a file as it was counts only with `any_save`. A probe's own tools may do that in every round.
        """
        self._read_journal()
        found = {*self._saved(any_save), *self._appeared()}
        self._read_journal()  # a worker says that it writes a file before it does so
        self._changed |= found - self._ignored
        return bool(self._changed)

    def waiting(self) -> Iterator[None]:
        """Wait for a save. This yields about twice a second until then."""
        with closing(self._notices()) as notices:
            while not self.have_changed(any_save=True):
                yield
                next(notices)

    def begin_round(self) -> set[Path]:
        """Wait for a save to be over, and take the files as they then are. Returns those that have changed."""
        if self.have_changed(any_save=True):
            self._wait_until_quiet()
            self.have_changed(any_save=True)
        changed = self._changed
        self._changed = set()
        for path in changed:
            if path in self._versions:
                self._versions[path] = version_of(path)
            if path.parent in self._sources_in:
                self._sources_in[path.parent].add(path)
            _remove_bytecode(path)
        return changed

    def _watch(self, path: Path, version: Version) -> None:
        self._versions.setdefault(path, version)
        if path.suffix in SOURCE_SUFFIXES and path.parent not in self._sources_in:
            self._sources_in[path.parent] = _sources_in(path.parent)

    def _read_journal(self) -> None:
        for path, version in self._journal.news():
            if version is None:  # the probe's own output
                self.ignore(path)
            elif path not in self._ignored:
                self._watch(path, version)
                if self._reader:
                    self.readers.setdefault(path, set()).add(self._reader)

    def _saved(self, any_save: bool) -> Iterator[Path]:
        for path, before in self._versions.items():
            if stamp_of(path) == before.stamp:
                continue
            now = version_of(path)
            if any_save or now.digest is None or now.digest != before.digest:
                yield path
            else:
                self._versions[path] = now

    def _appeared(self) -> Iterator[Path]:
        for folder, before in self._sources_in.items():
            yield from _sources_in(folder) - before

    def _wait_until_quiet(self) -> None:
        give_up_at = time.monotonic() + ABSENT_S
        stamps = None
        while time.monotonic() < give_up_at:
            before = stamps
            stamps = [stamp_of(path) for path in self._changed]
            if stamps == before and all(map(_has_content, self._changed)):
                return
            time.sleep(QUIET_S)

    def _notices(self) -> Generator[object, None, None]:
        """Yield whenever something happens in a folder of the files, and also when nothing has for a while."""
        folders = {place.parent for path in self._versions for place in (path, path.resolve())}
        with suppress(OSError, RuntimeError):  # a folder has just gone, or the system has no watches left to give
            yield from watchfiles.watch(
                *(folder for folder in folders if folder.is_dir()),
                watch_filter=None,
                recursive=False,
                debounce=STEP_MS,
                step=STEP_MS,
                rust_timeout=LOOK_MS,
                yield_on_timeout=True,
            )
        while True:
            time.sleep(LOOK_MS / 1000)
            yield None


def _sources_in(folder: Path) -> set[Path]:
    """Give the Python and C++ files in a folder. Hidden ones are left out, since editors make such."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for every name would take several times as long)
    except OSError:
        return set()
    return {folder / name for name in names if name.endswith(SOURCE_SUFFIXES) and not name.startswith(".")}


def _has_content(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def _remove_bytecode(path: Path) -> None:
    """Remove a module's bytecode. Python would use it after a save of the same size within the same second."""
    if path.suffix == ".py":
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(path))).unlink()
