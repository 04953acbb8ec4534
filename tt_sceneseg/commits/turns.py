"""`compare`: checks two commits on one device, and then times them in turns until their times are clear."""

import time
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from tt_sceneseg.commits import measuring, stored
from tt_sceneseg.commits.measuring import Measured, require_known, without_spare_yardsticks
from tt_sceneseg.commits.renames import following_renames
from tt_sceneseg.commits.repositories import repository_of
from tt_sceneseg.commits.trees import Tree, Trees, trees_of
from tt_sceneseg.harness.options import Options, Patience
from tt_sceneseg.results.analysis import comparison
from tt_sceneseg.results.analysis.comparison import Comparison, Difference, Key, Turn
from tt_sceneseg.results.analysis.judge import UNCLEAR
from tt_sceneseg.system.errors import InputError

USUAL_TURNS = 10  # after these, only a time that leans slower is taken again
MAX_TURNS = 20
TIMEABLE = ("passed", "failed")  # a row that has hung or crashed would only do so again

Say = Callable[[str], None]
Measure = Callable[[Trees, Tree, Options, str], Measured]
StillOpen = Callable[[Sequence[Difference]], list[Difference]]  # picks the rows that are worth another turn


def compare(
    base: str, head: str | None, options: Options, patience: Patience, say: Say, measure: Measure = measuring.measure
) -> Comparison:
    """Compare two refs or two stored runs. With no `head`, the working tree is head."""
    if patience.threshold >= 1:
        warnings.warn(f"the threshold is {patience.threshold:.0%}; for 5%, give 0.05", stacklevel=1)
    names = [base, head] if head else [base]
    runs = [name for name in names if stored.is_run(name, options)]
    if head and runs == names:
        return stored.compare_runs(base, head, options, patience.threshold)
    if runs:
        raise InputError("give two run ids, or git refs; a stored run cannot take turns with a commit")

    repository = repository_of(options, *names)
    base_commit = repository.resolve(base)
    head_commit = repository.resolve(head) if head else None
    with trees_of(options, repository) as trees:
        head_tree = trees.at(head_commit)
        base_tree = following_renames(trees, trees.at(base_commit), head_tree)
        turns = Turns(trees, patience, say, measure)
        before = turns.checked(base_tree)
        after = turns.checked(head_tree)
        require_known(before, after)
        first = Turn(without_spare_yardsticks(before.rows, after.rows, options), after.rows)
        result = turns.until_clear(base_tree, head_tree, first)
    return replace(result, base=base, head=head or result.head)


def unclear(differences: Sequence[Difference]) -> list[Difference]:
    """Pick the rows whose time is not clear yet."""
    return [
        difference
        for difference in differences
        if difference.verdicts.get("time") == UNCLEAR and difference.head and difference.head["status"] in TIMEABLE
    ]


@dataclass(frozen=True)
class Turns:
    """Measures the trees of one repository, with one selection."""

    trees: Trees
    patience: Patience
    say: Say
    measure: Measure = measuring.measure  # the flow puts a task here

    def checked(self, tree: Tree, only: Collection[Key] = ()) -> Measured:
        """Run every check on the whole selection, or on `only` these rows."""
        self.say(f"Checking {tree}.")
        return self.measure(self.trees, tree, self._narrowed(only), "checks")

    def until_clear(self, base: Tree, head: Tree, first: Turn, still_open: StillOpen = unclear) -> Comparison:
        """Time the open rows again and again, until none is left or the turns or the budget are spent."""
        threshold = self.patience.threshold
        deadline = time.monotonic() + self.patience.budget
        turns = [first]
        while True:
            differences = comparison.of_turns(turns, threshold)
            open_rows = still_open(differences)
            if len(turns) >= USUAL_TURNS:
                open_rows = [row for row in open_rows if row.time and row.time.leans_slower(threshold)]
            if not open_rows or len(turns) == MAX_TURNS or time.monotonic() >= deadline:
                return Comparison(str(base), str(head), differences, threshold, len(turns), base.commit, head.commit)
            self.say(f"Turn {len(turns) + 1}: timing {len(open_rows)} rows again.")
            head_first = len(turns) % 2 == 1  # the sides alternate, so that a drift falls on both
            turns.append(self._timed(base, head, [row.key for row in open_rows], head_first))

    def _timed(self, base: Tree, head: Tree, keys: Collection[Key], head_first: bool) -> Turn:
        options = self._narrowed(keys)
        first, second = (head, base) if head_first else (base, head)
        first_rows = self.measure(self.trees, first, options, "timing").rows
        second_rows = self.measure(self.trees, second, options, "timing").rows
        return Turn(second_rows, first_rows) if head_first else Turn(first_rows, second_rows)

    def _narrowed(self, keys: Collection[Key]) -> Options:
        """Give the options that choose these rows. With none, they choose the whole selection."""
        options = self.trees.options
        if not keys:
            return options
        probes, cases, variants = (list(dict.fromkeys(names)) for names in zip(*keys, strict=True))
        narrower = {"probe": [options.spec_of(name) for name in probes], "case": cases, "variant": variants}
        return options.model_copy(update=narrower | {"smallest": False})
