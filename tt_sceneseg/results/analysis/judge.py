"""The one judge of what is worse. The night, `compare` and `bisect` all ask these rules.

Each function takes a value from before and one from after, and gives a direction.
"""

import math

WORSE = "worse"
BETTER = "better"
CHANGED = "changed"  # different, and neither better nor worse
SAME = "same"
UNCLEAR = "cannot tell"

ERROR_RATIO = 1.25  # an error has changed once it is this many times the other
ERROR_FLOOR = 1e-7  # two errors that are both below this are the same
BROKEN = ("failed", "hung", "crashed", "error")


def of_status(before: str | None, after: str | None) -> str:
    """Judge a row's status. None stands for a row that does not exist."""
    if after is None:
        return WORSE  # a case that is gone proves nothing any more
    if before is None:
        return WORSE if after in BROKEN else CHANGED
    if "not_run" in (before, after):
        return UNCLEAR
    if before == after:
        return SAME
    if after == "passed":
        return BETTER
    if before == "passed":
        return WORSE
    if before == "unsupported":
        return WORSE  # it could not be tried before, and now it is known to be broken
    return CHANGED


def of_error(before: float, after: float) -> str:
    """Judge the largest error against float64. NaN counts as an infinite error."""
    if math.isnan(before):
        before = math.inf
    if math.isnan(after):
        after = math.inf
    if max(before, after) <= max(ERROR_RATIO * min(before, after), ERROR_FLOOR):
        return SAME
    return WORSE if after > before else BETTER


def of_count(before: float, after: float) -> str:
    """Judge counted work. A count has no noise, so any growth is worse."""
    if after == before:
        return SAME
    return WORSE if after > before else BETTER


def of_output(before: str, after: str) -> str:
    """Judge the hash of an output's bits. Other bits may be as right as the old ones."""
    return SAME if before == after else CHANGED


def of_checks(before: set[str], after: set[str]) -> str:
    """Judge which checks ran on a row that passed both times. A check that no longer runs can no longer fail."""
    return WORSE if before - after else SAME


def of_time(least: float, most: float, threshold: float) -> str:
    """Judge a time, given the least and the most that the new time over the old may be."""
    limit = 1 + threshold
    if least > limit:
        return WORSE
    if most < 1 / limit:
        return BETTER
    if 1 / limit <= least and most <= limit:
        return SAME
    return UNCLEAR
