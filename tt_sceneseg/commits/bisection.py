"""`bisect`: finds the commit at which something that is worse at a bad commit became so."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tt_sceneseg.commits import halving, stored
from tt_sceneseg.commits.measuring import require_known, without_spare_yardsticks
from tt_sceneseg.commits.renames import following_renames
from tt_sceneseg.commits.repositories import repository_of
from tt_sceneseg.commits.symptoms import Mark, Symptom, symptoms_in
from tt_sceneseg.commits.trees import SHORT_HASH, CannotRun, Tree, trees_of
from tt_sceneseg.commits.turns import Say, Turns, unclear
from tt_sceneseg.harness.listing import EVERY
from tt_sceneseg.harness.options import Options, Patience
from tt_sceneseg.harness.reproducing import cases_of
from tt_sceneseg.results.analysis.comparison import Difference, Key, Rows, Turn
from tt_sceneseg.results.analysis.metrics import BISECTABLE
from tt_sceneseg.results.analysis.verdict import NOT_ALL_MEASURED, PASSED
from tt_sceneseg.system.errors import InputError

NOT_AGAIN = "Not confirmed against its parent"
MAYBE_RENAMED = "Not confirmed, since this commit may only have renamed what was already broken or is still there"


@dataclass(frozen=True)
class Culprit:
    """The answer of a bisection."""

    commit: str  # the first that is known to be bad
    title: str
    measured: int  # how many commits were run
    confirmed: Sequence[Difference] = ()  # the symptoms that it has and its parent has not, measured anew
    skipped: Sequence[str] = ()  # the commits just before it that cannot tell, and may be the cause
    doubt: str = NOT_AGAIN  # why nothing is confirmed, if no commit was skipped

    @property
    def exit_status(self) -> int:
        return PASSED if self.confirmed else NOT_ALL_MEASURED

    def __str__(self) -> str:
        named = f"{self.commit} {self.title}"
        if self.confirmed:
            return f"First bad commit: {named}"
        if self.skipped:
            others = ", ".join(commit[:SHORT_HASH] for commit in self.skipped)
            return f"The first bad commit is one that was skipped ({others}), or {named}"
        return f"{self.doubt}: {named}"


def bisect(
    good: str,
    bad: str,
    options: Options,
    patience: Patience,
    say: Say,
    metric: str | None = None,
    only: Collection[Key] = (),
    deadline: float = math.inf,
) -> Culprit:
    """Find the first bad commit. `good` and `bad` are refs or run ids; `metric` and `only` narrow what is sought."""
    good_ref = stored.commit_of(good, options)
    bad_ref = stored.commit_of(bad, options)
    repository = repository_of(options, good_ref, bad_ref)
    good_commit = repository.resolve(good_ref)
    bad_commit = repository.resolve(bad_ref)
    halving.require_ancestor(repository, good_commit, bad_commit)
    with trees_of(options, repository, deadline) as trees:
        search = _Search(Turns(trees, patience, say), good_commit, bad_commit)
        search.find_symptoms([metric] if metric else BISECTABLE, only)
        boundary = halving.first_bad(repository, good_commit, bad_commit, search.mark_of)
        culprit = Culprit(boundary.bad, repository.title(boundary.bad), search.measured, skipped=boundary.skipped)
        return culprit if boundary.skipped else search.confirm(culprit, parent=boundary.good)


class _Search:
    """Measures commits for one bisection. Each is set beside the good end."""

    def __init__(self, turns: Turns, good: str, bad: str) -> None:
        self._turns = turns
        self._ends = (turns.trees.at(bad), turns.trees.at(good))
        self._good = self._tree(good)
        self._bad = self._tree(bad)
        self._marks = {good: Mark.GOOD, bad: Mark.BAD}
        self._good_rows: Rows = {}
        self._symptoms: dict[Key, Symptom] = {}

    @property
    def measured(self) -> int:
        return len(self._marks)

    def find_symptoms(self, metrics: Sequence[str], only: Collection[Key]) -> None:
        """Compare the two ends, timing them only for as long as no other symptom has shown."""

        def still_open(differences: Sequence[Difference]) -> list[Difference]:
            still_there = [difference for difference in differences if difference.head]
            if "time" not in metrics or symptoms_in(still_there, metrics, only):
                return []
            return unclear(differences)

        at_good = self._turns.checked(self._good, only)
        at_bad = self._turns.checked(self._bad, only)
        require_known(at_good, at_bad)
        self._good_rows = without_spare_yardsticks(at_good.rows, at_bad.rows, self._turns.trees.options)
        ends = self._turns.until_clear(self._good, self._bad, Turn(self._good_rows, at_bad.rows), still_open)
        self._symptoms = symptoms_in(ends.differences, metrics, only)
        if not self._symptoms:
            counts = ends.verdict.partition(": ")[2]
            raise InputError(f"nothing is worse at {self._bad} than at {self._good}: {counts}")
        for symptom in self._symptoms.values():
            self._turns.say(f"Looking for {symptom}.")

    def mark_of(self, commit: str) -> Mark:
        """Measure a commit, unless that has been done, and say what it is."""
        if commit not in self._marks:
            try:
                self._marks[commit] = self._measured_mark(self._tree(commit))
            except CannotRun as error:
                self._turns.say(str(error))
                self._marks[commit] = Mark.SKIPPED
            self._turns.say(f"{commit[:SHORT_HASH]} is {self._marks[commit].value}.")
        return self._marks[commit]

    def confirm(self, culprit: Culprit, parent: str) -> Culprit:
        """Measure the culprit and its parent anew, and keep the symptoms that begin between the two."""

        def still_open(differences: Sequence[Difference]) -> list[Difference]:
            return [row for row in unclear(self._sought(differences)) if self._symptoms[row.key].metric == "time"]

        before = self._tree(parent)
        after = self._tree(culprit.commit)
        self._turns.say(f"Checking {after} against its parent.")
        first = Turn(self._checked(before), self._checked(after))
        differences = self._turns.until_clear(before, after, first, still_open).differences
        begun = [row for row in self._sought(differences) if self._symptoms[row.key].began_in(row)]
        on_both_sides = [row for row in begun if row.base and row.head]
        if begun and not on_both_sides and self._may_only_rename(before, after):
            return replace(culprit, doubt=MAYBE_RENAMED)
        return replace(culprit, confirmed=on_both_sides or begun)

    def _tree(self, commit: str) -> Tree:
        trees = self._turns.trees
        return following_renames(trees, trees.at(commit), *self._ends)

    def _checked(self, tree: Tree) -> Rows:
        """Check the sought rows, with the earlier cases that they needed in order to fail at the bad end."""
        keys = list(self._symptoms)
        for (probe, case, variant), symptom in self._symptoms.items():
            needed = cases_of(probe, case, (symptom.at_ends.head or {}).get("reproduce_cases"))
            keys += [(its_probe, its_case, variant) for its_probe, its_case in needed]
        return self._turns.checked(tree, keys).rows

    def _sought(self, differences: Sequence[Difference]) -> list[Difference]:
        return [difference for difference in differences if difference.key in self._symptoms]

    def _measured_mark(self, tree: Tree) -> Mark:
        """Call a commit bad if it shows any symptom, and good only if it is known to show none."""

        def still_open(differences: Sequence[Difference]) -> list[Difference]:
            return [row for row in unclear(self._sought(differences)) if self._symptoms[row.key].needs_more_turns(row)]

        first = Turn(self._good_rows, self._checked(tree))
        if any(row["case"] == EVERY and key not in self._symptoms for key, row in first.head.items()):
            return Mark.SKIPPED  # its cases could not be listed, which is not the same as having none
        differences = self._turns.until_clear(self._good, tree, first, still_open).differences
        by_key = {difference.key: difference for difference in differences}
        marks = {symptom.mark(by_key.get(key)) for key, symptom in self._symptoms.items()}
        return next(mark for mark in (Mark.BAD, Mark.SKIPPED, Mark.GOOD) if mark in marks)

    def _may_only_rename(self, parent: Tree, tree: Tree) -> bool:
        """Say whether a commit that adds or removes the sought rows may just have given them other names.

        The names that they may have on the other side are not in the selection, so the whole probes are run.
        """
        turns = self._turns
        options = turns.trees.options
        probes = list(dict.fromkeys(options.spec_of(probe) for probe, _case, _variant in self._symptoms))
        whole = options.model_copy(update={"probe": probes, "case": [], "variant": [], "smallest": False})
        turns.say(f"Looking for cases that {tree} has renamed.")
        before = turns.measure(turns.trees, parent, whole, "checks")
        after = turns.measure(turns.trees, tree, whole, "checks")
        if before.lacks or after.lacks:  # a whole probe comes or goes, and git has not seen a rename
            # A rename adds one file and deletes another. So if the probe came, look for a deletion, and vice versa.
            other_change = "D" if before.lacks else "A"
            words = ("diff", "--no-renames", "--name-only", f"--diff-filter={other_change}")
            return bool(turns.trees.repository.git(*words, str(parent.commit), str(tree.commit), "--", "*.py"))
        gone = [row for key, row in before.rows.items() if key not in after.rows]
        if any(symptom.at_ends.head for symptom in self._symptoms.values()):  # a broken row has appeared
            return any(row["status"] != "passed" for row in gone)
        return any(key not in before.rows for key in after.rows)
