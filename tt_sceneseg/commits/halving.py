"""Searches a history for the first bad commit: along first parents, and then inside the merge that is guilty.

Halving all commits at once, as `git bisect` does, takes whatever a side branch inherited from before the good commit
for the symptom's beginning.
"""

from collections.abc import Callable
from typing import NamedTuple

from tt_sceneseg.commits.symptoms import Mark
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.git import SHALLOW, Repository

MarkOf = Callable[[str], Mark]  # measures a commit


class Boundary(NamedTuple):
    """Where a line of commits turns from good to bad."""

    good: str
    skipped: list[str]  # those between the two
    bad: str


def require_ancestor(repository: Repository, good: str, bad: str) -> None:
    if good != bad and repository.descends(bad, good):
        return
    if repository.is_shallow() and not repository.descends(good, bad):
        raise InputError(f"the commits between {good[:10]} and {bad[:10]} are not all here: {SHALLOW}")
    raise InputError(f"the good commit {good[:10]} must be an ancestor of the bad one, {bad[:10]}")


def first_bad(repository: Repository, good: str, bad: str, mark_of: MarkOf) -> Boundary:
    """Find where the symptom begins between a good commit and a bad descendant of it."""
    boundary = _halve(repository.line(good, bad), mark_of)
    if boundary.skipped:
        return boundary
    for side in repository.parents(boundary.bad):
        if side == boundary.good or mark_of(side) is not Mark.BAD:
            continue
        fork = repository.fork_point(boundary.good, side)
        if fork is None and repository.is_shallow():
            raise InputError(f"the symptom came with the branch that {boundary.bad[:10]} merges, but {SHALLOW}")
        # A branch that was bad from its start only brought an old fault back. That is the merge's doing.
        if fork and mark_of(fork) is Mark.GOOD:
            return first_bad(repository, fork, side, mark_of)
    return boundary


def _halve(line: list[str], mark_of: MarkOf) -> Boundary:
    """Narrow a line, whose first commit is good and whose last is bad, until only skipped commits lie between."""
    skipped: set[str] = set()
    while True:
        untried = [index for index in range(1, len(line) - 1) if line[index] not in skipped]
        if not untried:
            return Boundary(line[0], line[1:-1], line[-1])
        middle = untried[len(untried) // 2]
        mark = mark_of(line[middle])
        if mark is Mark.GOOD:
            line = line[middle:]
        elif mark is Mark.BAD:
            line = line[: middle + 1]
        else:
            skipped.add(line[middle])
