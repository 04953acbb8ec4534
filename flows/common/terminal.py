"""Printing."""

import sys
from contextlib import suppress

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tt_sceneseg.system.text import inert

STYLES = {
    **dict.fromkeys(("passed", "better"), "green"),
    **dict.fromkeys(("failed", "hung", "crashed", "error", "worse", "MISSED"), "bold red"),
}
_SHARED = Console(markup=False, highlight=False, emoji=False)
_warned: set[str] = set()


def console() -> Console:
    """A terminal has one, so that lines go above its progress bar."""
    return _SHARED if _SHARED.is_terminal else Console(markup=False, highlight=False, emoji=False, width=200)


def show(text: str, style: str = "") -> None:
    with suppress(OSError):  # a closed or full stdout must not stop the measuring
        console().print(inert(text), style=style, soft_wrap=True)


def complain(text: str) -> None:
    with suppress(OSError):
        print(inert(text), file=sys.stderr, flush=True)


def warn(text: str, about: str | None = None) -> None:
    """Once for each text, or for each thing that it is about."""
    if (about or text) not in _warned:
        _warned.add(about or text)
        complain(f"warning: {text}")


def show_table(headings: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold", justify="right" if heading in ("time", "speed-up") else "left")
    for cells in rows:
        table.add_row(*(Text(inert(cell), STYLES.get(cell, "")) for cell in cells))
    with suppress(OSError):
        console().print(table)
