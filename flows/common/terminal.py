"""Printing to the terminal. Users' text is never read as markup, and a closed stream never stops a run."""

import sys
from contextlib import suppress

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tt_sceneseg.system.text import inert

GOOD_WORDS = ("passed", "better")
BAD_WORDS = ("failed", "hung", "crashed", "error", "worse", "MISSED")
CELL_STYLES = dict.fromkeys(GOOD_WORDS, "green") | dict.fromkeys(BAD_WORDS, "bold red")
RIGHT_ALIGNED = ("time", "host time", "speed-up")
LOG_WIDTH = 200  # in characters, for output that goes to a file or a pipe


class _Console(Console):
    """A console that prints text as it is, and that carries on when its reader has gone, as `head` does."""

    def __init__(self, width: int | None = None) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, width=width)

    def on_broken_pipe(self) -> None:
        with suppress(SystemExit):  # rich sends the rest of the output to /dev/null, and then exits
            super().on_broken_pipe()


_terminal_console = _Console()
_warned_about: set[str] = set()


def console() -> Console:
    """Give the console to print to. A terminal always gets the same one, so that lines go above its progress bar."""
    if _terminal_console.is_terminal:
        return _terminal_console
    return _Console(LOG_WIDTH)


def show(text: str, style: str = "") -> None:
    """Print a line to stdout."""
    with suppress(OSError):  # a closed or full stdout must not stop the measuring
        console().print(inert(text), style=style, soft_wrap=True)


def complain(text: str) -> None:
    """Print a line to stderr."""
    with suppress(OSError):
        print(inert(text), file=sys.stderr, flush=True)


def warn(text: str, about: str | None = None) -> None:
    """Print a warning, once for each text, or once for each thing that it is `about`."""
    subject = about or text
    if subject not in _warned_about:
        _warned_about.add(subject)
        complain(f"warning: {text}")


def show_table(headings: list[str], rows: list[list[str]]) -> None:
    """Print a table, with good and bad verdicts in colour."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold", justify="right" if heading in RIGHT_ALIGNED else "left")
    for cells in rows:
        table.add_row(*(Text(inert(cell), CELL_STYLES.get(cell, "")) for cell in cells))
    with suppress(OSError):
        console().print(table)
