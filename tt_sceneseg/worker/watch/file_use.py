"""Notices each file that Python opens in this process: a module, a kernel, a header, or a table of a probe's own."""

import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tt_sceneseg.worker.watch.journal import Entry, Journal, is_editable, version_of

OF_THE_SYSTEM = ("/proc", "/sys", "/dev")


def note_from_now_on(journal: Journal, ignored_folders: Iterable[Path], before_reading: Callable[[Path], None]) -> None:
    """Add to the journal each use of a file that the user may edit. That includes a try at a file that is missing."""
    ignored = tuple(f"{folder}/" for folder in (*OF_THE_SYSTEM, *ignored_folders))
    thread = threading.local()

    def note(name: str | bytes | os.PathLike[str], is_written: bool) -> None:
        path = _source_of(Path(os.fsdecode(name)).absolute(), is_written)
        if str(path).startswith(ignored) or not is_editable(path):
            return
        if is_written:
            journal.add(Entry(path, None))
        elif path.is_file() or not path.exists():  # no folder, and no pipe
            journal.add(Entry(path, version_of(path)))
            before_reading(path)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            name, _mode, flags = arguments
            is_written = bool(flags & (os.O_WRONLY | os.O_RDWR))
        elif event == "os.rename":
            name = arguments[1]
            is_written = True
        else:
            return
        if isinstance(name, int) or getattr(thread, "is_noting", False):
            return
        thread.is_noting = True  # noting opens files too
        try:
            with suppress(OSError, ValueError):  # what is wrong with the name is for the caller to find out
                note(name, is_written)
        finally:
            thread.is_noting = False

    sys.addaudithook(audit)


def _source_of(path: Path, is_written: bool) -> Path:
    """Give the module's source for bytecode that is read, since an import then never opens the source itself."""
    if path.suffix == ".pyc" and not is_written:
        return Path(importlib.util.source_from_cache(str(path)))
    return path
