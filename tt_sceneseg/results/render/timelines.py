"""The timelines of a run's custom launches: their words for the terminal, and their files for Perfetto.

A row's file is gzipped JSON. It holds a list of traces, the longest first, as `cost/accounts.py` makes them.
"""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tt_sceneseg.results.render import wording
from tt_sceneseg.results.store.reading import file_named
from tt_sceneseg.system import files

MOST_TOLD = 24  # launches, at the terminal


class Launch(NamedTuple):
    """One launch of a row."""

    probe: str
    name: str  # the row's, and that of the launch's C++ file
    trace: dict[str, Any]

    @property
    def headline(self) -> str:
        return f"{self.name}: {self.trace['otherData']['sentences'][0]}."

    @property
    def details(self) -> list[str]:
        return [f"{sentence}." for sentence in self.trace["otherData"]["sentences"][1:]]


def launches(root: Path, run: pd.DataFrame) -> Iterator[Launch]:
    """Yield the launches of each row whose file is still there."""
    for row in run.itertuples():
        for trace in _traces_in(file_named(root, row.timelines)):
            yield Launch(row.probe, f"{wording.name(row)}, {trace['otherData']['file']}", trace)


def lines(root: Path, run: pd.DataFrame) -> Iterator[str]:
    """Say where the time of each launch goes."""
    for number, launch in enumerate(launches(root, run)):
        if number == MOST_TOLD:
            yield "There are more launches. Choose fewer cases to see them here, or give --timeline DIR."
            return
        yield launch.headline
        yield from (f"  {detail}" for detail in launch.details)


def export(root: Path, run: pd.DataFrame, folder: Path) -> list[Path]:
    """Write each launch of a run into a folder, and return the files."""
    return [save(launch.trace, folder, number, launch.name) for number, launch in enumerate(launches(root, run), 1)]


def save(trace: dict[str, Any], folder: Path, number: int, name: str) -> Path:
    """Write one launch's file for Perfetto, and return its path."""
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:100]
    path = folder / f"{number}-{readable}.json"
    with files.replacing(path) as draft:
        draft.write_text(json.dumps(trace))
    return path


def _traces_in(path: Path | None) -> list[dict[str, Any]]:
    try:
        return json.loads(gzip.decompress(path.read_bytes())) if path else []
    except (OSError, ValueError, EOFError, zlib.error):  # it has been cleared away, or is damaged
        return []
