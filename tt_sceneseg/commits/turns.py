"""`compare`: two commits on one device, taking turns, or two stored runs."""

import tempfile
import time
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_sceneseg.commits.at_ref import reproduce
from tt_sceneseg.commits.trees import CannotRun, Tree, Trees, repository_of, trees_of
from tt_sceneseg.harness import selection
from tt_sceneseg.harness.options import Options, Patience
from tt_sceneseg.results.analysis import comparison
from tt_sceneseg.results.analysis.comparison import UNCLEAR, Comparison, Difference, Key, Rows
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.schema import RUN_ID
from tt_sceneseg.system.errors import InputError

MAX_TURNS = 10


class Absent(CannotRun):
    """The commit has none of the cases that were asked for."""


def measure(trees: Trees, tree: Tree, options: Options, steps: str) -> Rows:
    """What the commit lacks of the selection is left out."""
    results = Path(tempfile.mkdtemp(dir=trees.scratch))
    asked = options.model_copy(update={"results": str(results)})
    while True:
        try:
            trees.run(tree, asked, steps)
            break
        except CannotRun as error:
            asked = _without_what_it_lacks(asked, error)
    (run,) = (path.stem for path in results.glob("cases/*.parquet") if path.name != tables.SCHEMA_FILE)
    rows, at_commit = tables.rows_of(results, "cases", run), options.model_copy(update={"ref": tree.commit})
    if options.variant and not asked.variant:
        rows = [
            row
            for row in rows
            if any(selection.matching("variant", each, [row["variant"]]) for each in options.variant)
        ]
    return comparison.by_key([row | {"reproduce": reproduce(at_commit, row)} for row in rows])


def _without_what_it_lacks(asked: Options, error: CannotRun) -> Options:
    cause = str(error)
    if "No such option" in cause and "--variant" in cause and asked.variant:
        return asked.model_copy(update={"variant": []})
    for name in ("probe", "case", "variant"):
        given = getattr(asked, name)
        left = [each for each in given if f"unknown {name} {each!r}" not in cause and not _is_missing(each, cause)]
        if left != given:
            if not left:
                raise Absent(cause)
            return asked.model_copy(update={name: left})
    raise error


def _is_missing(probe: str, cause: str) -> bool:
    return f"probe file {Path(probe).resolve()} does not exist" in cause


def unclear(differences: Sequence[Difference]) -> list[Difference]:
    return [each for each in differences if each.verdicts.get("time") == UNCLEAR]


@dataclass(frozen=True)
class Turns:
    trees: Trees
    patience: Patience
    say: Callable[[str], None]
    measure: Callable[[Trees, Tree, Options, str], Rows] = measure  # the flow puts a task here

    def checked(self, tree: Tree, only: Collection[Key] = ()) -> Rows:
        self.say(f"Checking {tree}.")
        return self.measure(self.trees, tree, self._narrowed(only), "checks")

    def until_clear(
        self,
        sides: tuple[Tree, Tree],
        first: tuple[Rows, Rows],
        still_open: Callable[[Sequence[Difference]], list[Difference]] = unclear,
    ) -> Comparison:
        """Time the open cases again. The side that goes first alternates, so that a drift falls on both."""
        turns, end = [first], time.monotonic() + self.patience.budget
        while True:
            differences = comparison.of_turns(turns, self.patience.threshold)
            keys = [each.key for each in still_open(differences)]
            if not keys or len(turns) == MAX_TURNS or time.monotonic() >= end:
                return Comparison(str(sides[0]), str(sides[1]), differences, self.patience.threshold, len(turns))
            self.say(f"Turn {len(turns) + 1}: timing {len(keys)} rows again.")
            order = (1, 0) if len(turns) % 2 else (0, 1)
            rows = {side: self.measure(self.trees, sides[side], self._narrowed(keys), "timing") for side in order}
            turns.append((rows[0], rows[1]))

    def _narrowed(self, keys: Collection[Key]) -> Options:
        options = self.trees.options
        if not keys:
            return options
        probes, cases, variants = (list(dict.fromkeys(names)) for names in zip(*keys, strict=True))
        narrower = {"probe": [options.spec_of(name) for name in probes], "case": cases, "variant": variants}
        return options.model_copy(update=narrower | {"smallest": False})


def compare(
    base: str,
    head: str | None,
    options: Options,
    patience: Patience,
    say: Callable[[str], None],
    measure: Callable[[Trees, Tree, Options, str], Rows] = measure,
) -> Comparison:
    if patience.threshold >= 1:
        warnings.warn(f"the threshold is {patience.threshold:.0%}; for 5%, give 0.05", stacklevel=1)
    if is_run(base, options) or (head and is_run(head, options)):
        return _of_stored(base, head, options, patience)
    repository = repository_of(options)
    commits = repository.resolve(base), repository.resolve(head) if head else None
    with trees_of(options, repository) as trees:
        turns, sides = Turns(trees, patience, say, measure), (trees.at(commits[0]), trees.at(commits[1]))
        first: list[Rows] = []
        for tree in sides:
            try:
                first.append(turns.checked(tree))
            except Absent:
                if first == [{}]:
                    raise
                first.append({})
        return turns.until_clear(sides, (first[0], first[1]))


def is_run(name: str, options: Options) -> bool:
    return bool(RUN_ID.fullmatch(name)) or any(path.stem == name for path in options.root.glob("cases/*.parquet"))


def stored(run_id: str, options: Options) -> Rows:
    if not (rows := comparison.by_key(tables.rows_of(options.root, "cases", run_id))):
        raise InputError(f"{options.root} has no run {run_id}")
    return rows


def _of_stored(base: str, head: str | None, options: Options, patience: Patience) -> Comparison:
    if not (head and is_run(base, options) and is_run(head, options)):
        raise InputError("give two run ids, or git refs; a stored run cannot take turns with a commit")
    sides = [stored(run_id, options) for run_id in (base, head)]
    if len(backends := {row["backend"] for side in sides for row in side.values()}) > 1:
        raise InputError(f"the runs are on different backends: {' and '.join(sorted(backends))}")
    ours, theirs = ({key: row for key, row in side.items() if _is_chosen(key, options)} for side in sides)
    if not (ours or theirs):
        raise InputError("neither run has the chosen probes, cases and variants")
    return Comparison(base, head, comparison.of_runs(ours, theirs, patience.threshold), patience.threshold, 0)


def _is_chosen(key: Key, options: Options) -> bool:
    probe, case, variant = key
    return (
        (not options.probe or probe in {Path(each).stem for each in options.probe})
        and (not options.case or any(selection.matching("case", each, [case]) for each in options.case))
        and (not options.variant or any(selection.matching("variant", each, [variant]) for each in options.variant))
    )
