"""What `bisect` looks for, and whether a commit shows it."""

import math
from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple

from tt_sceneseg.results.analysis.comparison import Difference, Key, checks_that_ran, comparable_counts
from tt_sceneseg.results.analysis.judge import UNCLEAR, WORSE
from tt_sceneseg.results.analysis.time_ratio import Row

FAULTS = ("hung", "crashed", "error")  # these end a variant's checks early


class Mark(Enum):
    """What a commit is to the search."""

    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"  # it cannot tell, as when its kernel does not compile


class Symptom(NamedTuple):
    """One way in which one row is worse at the bad commit than at the good one."""

    metric: str
    at_ends: Difference

    def __str__(self) -> str:
        name = " ".join(self.at_ends.key)
        head = self.at_ends.head
        if not head:
            return f"the removal of {name}"
        if self.metric == "status":
            return f"the change in the status of {name} to {head['status']} {head['failed_check'] or ''}".rstrip()
        return f"the change in the {self.metric} of {name}"

    @property
    def halfway(self) -> float:
        """The ratio to the good commit's time beyond which a commit has most of the slowdown."""
        return math.sqrt(self.at_ends.time.low) if self.at_ends.time else 1

    def needs_more_turns(self, difference: Difference) -> bool:
        if self.metric != "time" or not difference.time:
            return False
        return difference.verdicts["time"] == UNCLEAR and difference.time.high > self.halfway

    def mark(self, difference: Difference | None) -> Mark:
        """Say whether a commit shows the symptom, given how its row differs from the good commit's."""
        if not (difference and difference.head):
            return self._mark_without_row()
        if self.metric == "status":
            return self.mark_of_status(difference.head)
        if self.metric not in difference.verdicts or self._is_broken_otherwise(difference.head):
            return Mark.SKIPPED
        if self.metric == "time" and difference.time:
            shows_it = difference.time.middle > self.halfway
        else:
            shows_it = difference.verdicts[self.metric] == WORSE and self._has_most_of_it(difference.head)
        return Mark.BAD if shows_it else Mark.GOOD

    def mark_of_status(self, row: Row | None) -> Mark:
        """Call a row bad only if it has the very status and failed check that are sought."""
        sought = self.at_ends.head
        if not row:
            return self._mark_without_row()
        if not sought:
            return Mark.GOOD
        if _ending(row) == _ending(sought):
            return Mark.BAD
        at_good = self.at_ends.base
        if row["status"] == "passed" or (at_good and _ending(row) == _ending(at_good)):
            return Mark.GOOD
        # The row is broken in another way. That says something only if it got past the place where the symptom shows.
        if sought["status"] == "failed":
            own_check = row["check_probe"]  # stands for all the checks that a probe brings itself
            got_past = row.get(f"check_{sought['failed_check']}", own_check) is True
        else:
            got_past = sought["status"] in FAULTS and row["status"] == "failed"
        return Mark.GOOD if got_past else Mark.SKIPPED

    def began_in(self, difference: Difference) -> bool:
        """Say whether the symptom is in a commit and not in its parent, given how the two differ."""
        if self.metric != "status":
            return difference.verdicts.get(self.metric) == WORSE
        return self.mark_of_status(difference.base) is Mark.GOOD and self.mark_of_status(difference.head) is Mark.BAD

    def _is_broken_otherwise(self, row: Row) -> bool:
        """Say whether a row has a fault that neither end has. Its error, work and time then belong to that fault."""
        endings = [_ending(end) for end in (self.at_ends.base, self.at_ends.head) if end]
        return row["status"] != "passed" and _ending(row) not in endings

    def _has_most_of_it(self, row: Row) -> bool:
        """Say whether a row that is worse than the good commit's is so in the way that is sought, and by enough."""
        good = self.at_ends.base
        bad = self.at_ends.head
        assert good and bad
        if self.metric == "checks":
            return bool(checks_that_ran(good) - checks_that_ran(bad) - checks_that_ran(row))
        if self.metric == "error":
            columns = ["max_abs_err"]
        else:
            columns = [name for name in comparable_counts(good, bad) if bad[name] > good[name]]
        return any(_is_past_halfway(good[name], row[name], bad[name]) for name in columns if row[name] is not None)

    def _mark_without_row(self) -> Mark:
        if not self.at_ends.head:
            return Mark.BAD  # its removal is what is sought
        if not self.at_ends.base:
            return Mark.GOOD  # the case came later
        return Mark.SKIPPED  # both ends have it, so it is here under another name


def symptoms_in(differences: Sequence[Difference], metrics: Sequence[str], only: Collection[Key]) -> dict[Key, Symptom]:
    """Pick the rows that are worse in the gravest way. Each further kind of symptom could lead to another commit.

    A removed row counts only if no other is worse, since a case that was renamed is missing under its old name.
    """
    chosen = [difference for difference in differences if difference.key in only or not only]
    present = [difference for difference in chosen if difference.head]
    for candidates in (present, chosen):
        for metric in metrics:
            worse = [difference for difference in candidates if difference.verdicts.get(metric) == WORSE]
            if worse:
                return {difference.key: Symptom(metric, difference) for difference in worse}
    return {}


def _is_past_halfway(good: float, value: float, bad: float) -> bool:
    """Say whether a value is nearer to the bad end than to the good one, as a ratio. NaN is beyond every number."""
    return math.isnan(value) or (value > good and value >= math.sqrt(good * bad))


def _ending(row: Row) -> tuple[str, str | None]:
    return row["status"], row["failed_check"]
