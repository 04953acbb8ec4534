"""The exit status that a run's own rows give it, whatever its history."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

PASSED, FAILED, NOT_ALL_MEASURED = 0, 1, 3
WORST_FIRST = ("failed", "hung", "crashed", "error", "not_run", "unsupported", "passed")
NOT_CHECKED = "not checked"  # is in every note about a check that could not run


def against(run: pd.DataFrame) -> pd.DataFrame:
    """The rows that count against a run. A card has to run everything, and a simulator at least something."""
    is_unsupported = run["status"] == "unsupported"
    if is_unsupported.all():
        return run
    excused = is_unsupported & (run["backend"] != "card")
    return run[(run["status"] != "passed") & ~excused]


def exit_status(run: pd.DataFrame) -> int:
    """A failed check comes before a row that was not measured."""
    if (run["status"] == "failed").any():
        return FAILED
    if against(run).empty and run["run_complete"].all():
        return PASSED
    return NOT_ALL_MEASURED


def rank(status: str) -> int:
    """Give a status its place in a list that has the worst first. An unknown status comes before all."""
    return WORST_FIRST.index(status) if status in WORST_FIRST else -1


def tally(statuses: Iterable[str]) -> str:
    """Count the rows of each status, with the worst first, as in `1 hung, 12 passed`."""
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]} {status.replace('_', ' ')}" for status in sorted(counts, key=rank))


def is_noted_unchecked(rows: pd.DataFrame) -> pd.Series:
    """Say which rows have a note that a check could not run. A note may also tell of other things."""
    return rows["note"].astype("string").str.contains(NOT_CHECKED, regex=False, na=False).astype(bool)
