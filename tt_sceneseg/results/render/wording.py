"""Single values as text, so that the terminal, the Markdown and the report all write them alike."""

import math
from typing import Any

import pandas as pd

Table = tuple[list[str], list[list[str]]]  # headings, and rows of cells

# What a time means on each backend.
CLOCKS = {
    "card": "times are on the card",
    "sim": "times are simulated clocks, not time on silicon",
    "cpu": "no C++ was compiled or run; times are the host's, and say nothing about a card",
}
# A time has one more digit than a ratio, so that whoever divides two times gets the ratio that stands beside them.
TIME_DIGITS = 4
RATIO_DIGITS = 3
LARGER_TIME_UNITS = {"s": 1e9, "ms": 1e6}  # in nanoseconds
MICROSECOND = 1e3
PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3}


def text(value: Any, form: str = "") -> str:
    """Format a value. A null gives an empty text."""
    return "" if pd.isna(value) else format(value, form)


def is_true(flag: Any) -> bool:
    """Tell whether a boolean that may be null is true."""
    return bool(pd.notna(flag) and flag)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun, as in `1 row` and `2 rows`."""
    return f"{count} {noun}" if count == 1 else f"{count} {plural or noun + 's'}"


def first_few(items: list[str], most: int, separator: str) -> str:
    """Join the first items, and count the others."""
    if len(items) > most:
        items = [*items[:most], f"and {len(items) - most} more"]
    return separator.join(items)


def duration(value: Any, unit: Any) -> str:
    """Write a time that is given in `ns` or in simulated clocks."""
    if pd.isna(value):
        return ""
    if text(unit) != "ns":
        return f"{value:,.0f} clocks"
    for name, nanoseconds in LARGER_TIME_UNITS.items():
        if value >= nanoseconds:
            return f"{_time_figure(value / nanoseconds)} {name}"
    return f"{_time_figure(value / MICROSECOND)} µs"


def ratio(value: Any) -> str:
    """Write one time over another, as in `61.0`, `1.25` and `0.0149`."""
    if pd.isna(value):
        return ""
    return f"{value:.{_decimals(value, RATIO_DIGITS)}f}"


def speedup(value: Any) -> str:
    """Write a speed-up, as in `1.25x`."""
    return "" if pd.isna(value) else f"{ratio(value)}x"


def amount(value: Any, unit: str = "") -> str:
    """Write a count with a prefix, as in `1.5 MB`."""
    if pd.isna(value):
        return ""
    for prefix, scale in PREFIXES.items():
        if value >= scale:
            return f"{value / scale:.1f} {prefix}{unit}"
    return f"{value:.0f} {unit}".strip()


def name(row: Any) -> str:
    """Name a row by its probe, case and variant."""
    return f"{row.probe} {row.case} {row.variant}"


def timed(row: Any) -> str:
    """Write a row's time, and say so if it is no more than the cost of a launch."""
    time = duration(row.time, row.time_unit)
    return f"{time} (launch cost)" if is_true(row.at_launch_cost) else time


def status(row: Any) -> str:
    """Write a row's status. A row that passed only when it was tried again is called flaky."""
    if row.status == "passed" and is_true(row.attempts > 1):
        return f"passed, flaky ({row.attempts} attempts)"
    return row.status


def _time_figure(value: float) -> str:
    """Write TIME_DIGITS digits, without the zeros that trail after the first decimal."""
    whole, _, decimals = f"{value:.{_decimals(value, TIME_DIGITS)}f}".partition(".")
    return f"{whole}.{decimals.rstrip('0') or '0'}" if decimals else whole


def _decimals(value: float, digits: int) -> int:
    """Count the decimals that show this many significant digits of a value."""
    if not 0 < value < math.inf:
        return digits - 1
    return max(digits - 1 - math.floor(math.log10(value)), 0)
