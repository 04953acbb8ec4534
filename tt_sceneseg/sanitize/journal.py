"""What the command's processes tell `sanitize`, as a file with one line of JSON for each entry."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

FILE = "journal.jsonl"


@dataclass(frozen=True)
class Origin:
    """Where a launch was made."""

    test: str  # pytest's id of the test, or else the name of the script
    call: str  # the file and the line of the Python

    def __str__(self) -> str:
        return f"{self.call}, in {self.test}"


@dataclass(frozen=True)
class FoundRace:
    """A race, as text."""

    identity: str
    message: str
    lines: list[str] = field(default_factory=list)  # of the source, each with its file and its number


@dataclass(frozen=True)
class Counts:
    """A launch's counted work."""

    cores: int
    macs: int
    dram_bytes: int
    vector_cycles: int
    transfers: int

    def __str__(self) -> str:
        arithmetic = f"{self.macs:,} multiply-adds and {self.vector_cycles:,} cycles of vector code"
        return f"{arithmetic}, and makes {self.transfers:,} transfers with {self.dram_bytes:,} bytes of DRAM"


@dataclass(frozen=True)
class Running:
    """A run of a launch is about to start. The process's next entry tells that it has ended."""

    origin: Origin
    delays: str = ""  # what is held up in it, in words


@dataclass(frozen=True)
class Checked:
    """A launch is over."""

    origin: Origin
    races: list[FoundRace] = field(default_factory=list)
    gap: str | None = None  # why it was not followed, or not wholly
    work: Counts | None = None
    sentences: list[str] = field(default_factory=list)  # on its time
    trace_file: str | None = None  # the name of its timeline's, in our folder


Entry = Running | Checked


def append(folder: Path, entry: Entry) -> None:
    """Add an entry with one write, so that those of several processes stay whole."""
    line = json.dumps({"process": os.getpid(), "kind": type(entry).__name__, **asdict(entry)})
    with (folder / FILE).open("ab", buffering=0) as journal:
        journal.write(f"{line}\n".encode())


def parse(line: str) -> tuple[int, Entry]:
    """Return a line's process and its entry."""
    fields = json.loads(line)
    process = fields.pop("process")
    origin = Origin(**fields.pop("origin"))
    if fields.pop("kind") == Running.__name__:
        return process, Running(origin, **fields)
    races = [FoundRace(**race) for race in fields["races"]]
    work = fields["work"] and Counts(**fields["work"])
    return process, Checked(origin, races, fields["gap"], work, fields["sentences"], fields["trace_file"])
