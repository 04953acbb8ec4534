"""`bisect`: the first commit at which something that is worse at a bad commit became so."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.commits.trees import CannotRun, Tree, repository_of, trees_of
from tt_sceneseg.commits.turns import Absent, Turns, is_run, stored, unclear
from tt_sceneseg.harness.options import Options, Patience
from tt_sceneseg.results.analysis.comparison import UNCLEAR, WORSE, Difference, Key, Rows
from tt_sceneseg.results.analysis.culprits import METRICS
from tt_sceneseg.system.errors import InputError

BROKEN = ("failed", "hung")


class Symptom(NamedTuple):
    """One thing that is worse at the bad commit."""

    metric: str
    at_bad: Difference

    @property
    def halfway(self) -> float:
        """A time that is surely below this ratio is not the bad commit's."""
        return math.sqrt(self.at_bad.time.low) if self.at_bad.time else 1

    def is_open(self, found: Difference) -> bool:
        return found.verdicts.get("time") == UNCLEAR and bool(found.time and found.time.high > self.halfway)

    def shows_in(self, found: Difference | None) -> bool | None:
        """None if the commit cannot tell, as when its kernel does not compile."""
        if not (found and found.head and self.at_bad.head):
            return False  # the case came later
        if self.metric == "status":
            status, sought = found.head["status"], self.at_bad.head["status"]
            return True if status == sought or {status, sought} <= {*BROKEN} else False if status == "passed" else None
        if self.metric == "time" and found.time and self.is_open(found):
            return found.time.middle > self.halfway
        return found.verdicts[self.metric] == WORSE if self.metric in found.verdicts else None


@dataclass(frozen=True)
class Culprit:
    commit: str  # the first that is known to be bad
    title: str
    confirmed: Sequence[Difference]  # what is worse there than at its parent, measured anew
    skipped: Sequence[str]  # commits just before it that cannot run, and may be the cause
    measured: int  # commits

    @property
    def exit_status(self) -> int:
        return 0 if self.confirmed else 3

    def __str__(self) -> str:
        named = f"{self.commit} {self.title}"
        if self.skipped:
            others = ", ".join(commit[:10] for commit in self.skipped)
            return f"The first bad commit is one that cannot run ({others}), or {named}"
        return f"First bad commit: {named}" if self.confirmed else f"Not confirmed against its parent: {named}"


def bisect(
    good: str,
    bad: str,
    options: Options,
    patience: Patience,
    say: Callable[[str], None],
    metric: str | None = None,
    only: Collection[Key] = (),
    deadline: float = math.inf,
) -> Culprit:
    """`good` and `bad` are refs or run ids."""
    repository = repository_of(options)
    good, bad = (repository.resolve(_commit_of(name, options)) for name in (good, bad))
    if good == bad or not repository.descends(bad, good):
        raise InputError(f"the good commit {good[:10]} must be an ancestor of the bad one, {bad[:10]}")
    with trees_of(options, repository, deadline) as trees:
        search = _Search(Turns(trees, patience, say), trees.at(good), trees.at(bad), metric, only)
        goods, skipped = [good], list[str]()
        while untried := [each for each in repository.between(goods, bad) if each not in (bad, *skipped)]:
            commit = untried[0]
            is_bad = search.is_bad(trees.at(commit))
            say(f"{commit[:10]} is {'skipped' if is_bad is None else 'bad' if is_bad else 'good'}.")
            if is_bad:
                bad = commit
            else:
                (skipped if is_bad is None else goods).append(commit)
        in_doubt = [each for each in repository.between(goods, bad) if each != bad]
        confirmed = [] if in_doubt else search.confirm(trees.at(repository.parents(bad)[0]), trees.at(bad))
    return Culprit(bad, repository.title(bad), confirmed, in_doubt, len(search.measured))


def _commit_of(name: str, options: Options) -> str:
    if not is_run(name, options):
        return name
    probes = {Path(each).stem for each in options.probe}
    rows = [row for row in stored(name, options).values() if row["probe"] in probes or not probes]
    if not rows or not rows[0]["git_commit"]:
        raise InputError(f"run {name} has no commit for the chosen probes")
    return rows[0]["git_commit"]


class _Search:
    def __init__(self, turns: Turns, good: Tree, bad: Tree, metric: str | None, only: Collection[Key]) -> None:
        self._turns, self._good, self.measured = turns, good, {good, bad}
        self._rows, wanted = self._checked(good, only), [metric] if metric else METRICS

        def symptoms(found: Sequence[Difference]) -> dict[Key, Symptom]:
            worse = ((each, name) for each in found for name in wanted[::-1] if each.verdicts.get(name) == WORSE)
            return {each.key: Symptom(name, each) for each, name in worse if each.key in only or not only}

        def still_open(found: Sequence[Difference]) -> list[Difference]:
            return [] if symptoms(found) or "time" not in wanted else unclear(found)

        at_ends = turns.until_clear((good, bad), (self._rows, turns.checked(bad, only)), still_open)
        self._symptoms = symptoms(at_ends.differences)
        if not self._symptoms:
            raise InputError(f"nothing is worse at {bad} than at {good}: {at_ends.verdict.partition(': ')[2]}")
        for key, symptom in self._symptoms.items():
            turns.say(f"Looking for the change in the {symptom.metric} of {' '.join(key)}.")

    def is_bad(self, tree: Tree) -> bool | None:
        def still_open(found: Sequence[Difference]) -> list[Difference]:
            return [each for each in self._slower(found) if self._symptoms[each.key].is_open(each)]

        try:
            first = self._rows, self._checked(tree, self._symptoms)
            found = self._turns.until_clear((self._good, tree), first, still_open).differences
        except CannotRun as error:
            self._turns.say(str(error))
            return None
        by_key = {each.key: each for each in found}
        shown = [symptom.shows_in(by_key.get(key)) for key, symptom in self._symptoms.items()]
        return True if any(shown) else None if None in shown else False

    def confirm(self, parent: Tree, tree: Tree) -> list[Difference]:
        self._turns.say(f"Checking {tree} against its parent.")
        first = self._checked(parent, self._symptoms), self._checked(tree, self._symptoms)
        found = self._turns.until_clear((parent, tree), first, lambda found: unclear(self._slower(found))).differences
        sought = [each for each in found if each.key in self._symptoms]
        return [each for each in sought if each.verdicts.get(self._symptoms[each.key].metric) == WORSE]

    def _slower(self, found: Sequence[Difference]) -> list[Difference]:
        return [each for each in found if each.key in self._symptoms and self._symptoms[each.key].metric == "time"]

    def _checked(self, tree: Tree, only: Collection[Key]) -> Rows:
        self.measured.add(tree)
        try:
            return self._turns.checked(tree, only)
        except Absent:
            return {}
