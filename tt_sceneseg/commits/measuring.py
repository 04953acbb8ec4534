"""Measures one commit for a comparison, leaving out what it lacks of the selection."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.commits.answer import Lack
from tt_sceneseg.commits.at_ref import reproduce
from tt_sceneseg.commits.trees import CannotRun, Tree, Trees
from tt_sceneseg.harness import selection
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results.analysis import comparison
from tt_sceneseg.results.analysis.comparison import Rows
from tt_sceneseg.results.analysis.time_ratio import Row
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.schema import SCHEMA_FILE
from tt_sceneseg.system.errors import InputError

LEVELS = ("probe", "case", "variant")  # of a selection, each within the one before
NO_VARIANT_FLAG = Lack(what="flag", name="--variant")


class Measured(NamedTuple):
    """A commit's rows, and the names in the selection that chose none of them."""

    rows: Rows
    lacks: dict[Lack, str]  # each with the commit's own words for it


def measure(trees: Trees, tree: Tree, options: Options, steps: str) -> Measured:
    """Run a commit. If it refuses a name of the selection as unknown, run it again without that name."""
    results = Path(tempfile.mkdtemp(dir=trees.scratch))
    asked = options.model_copy(update={"results": str(results)})
    lacks: dict[Lack, str] = {}
    while True:
        try:
            trees.run(tree, asked, steps)
            break
        except CannotRun as error:
            if NO_VARIANT_FLAG in error.lacks and asked.variant:
                asked = asked.model_copy(update={"variant": []})
                continue
            unknown = [lack for lack in error.lacks if lack.what in LEVELS and lack.name in getattr(asked, lack.what)]
            if not unknown:
                raise
            lacks |= dict.fromkeys(unknown, str(error))
            level = unknown[0].what
            left = [name for name in getattr(asked, level) if Lack(what=level, name=name) not in lacks]
            if not left:
                return Measured({}, lacks | dict.fromkeys(_names_below(level, options), str(error)))
            asked = asked.model_copy(update={level: left})

    rows = _rows_in(results, tree, options)
    if options.variant and not asked.variant:
        chosen = matching_rows(rows, "variant", options.variant)
        lacks |= {lack: f"{tree} has no variant {lack.name!r}" for lack in chosen.lacks}
        rows = chosen.rows
    return Measured(rows, lacks)


def matching_rows(rows: Rows, level: str, wanted: Collection[str]) -> Measured:
    """Keep the rows that `--probe`, `--case` or `--variant` would choose with these values."""
    if not wanted:
        return Measured(rows, {})
    names = list(dict.fromkeys(row[level] for row in rows.values()))
    matches = {name: _matching(level, name, names) for name in wanted}
    chosen = {name for matched in matches.values() for name in matched}
    lacks = {Lack(what=level, name=name): "" for name, matched in matches.items() if not matched}
    return Measured({key: row for key, row in rows.items() if row[level] in chosen}, lacks)


def require_known(base: Measured, head: Measured) -> None:
    """Refuse a name that neither side has. It is mistyped, and whatever it was meant to choose has not run."""
    for lack in sorted(base.lacks.keys() & head.lacks.keys(), key=lambda lack: (LEVELS.index(lack.what), lack.name)):
        raise InputError(f"neither side has the {lack.what} {lack.name!r}. {head.lacks[lack]}".strip())
    if not (base.rows or head.rows):
        raise InputError("neither side has the chosen probes, cases and variants")


def without_spare_yardsticks(base: Rows, head: Rows, options: Options) -> Rows:
    """Leave out what base ran only because a chosen variant promises something against it, if head had no need of it."""
    chosen = matching_rows(base, "variant", options.variant).rows
    return {key: row for key, row in base.items() if key in chosen or key in head}


def _matching(level: str, wanted: str, names: list[str]) -> list[str]:
    if level == "probe":
        return [name for name in names if name == Path(wanted).stem]
    return selection.matching(level, wanted, names)


def _names_below(level: str, options: Options) -> Iterable[Lack]:
    """List the rest of the selection, all of which a commit lacks once nothing is left of this level."""
    for lower in LEVELS[LEVELS.index(level) + 1 :]:
        for name in getattr(options, lower):
            yield Lack(what=lower, name=name)


def _rows_in(results: Path, tree: Tree, options: Options) -> Rows:
    """Read the one run of a results folder, with the user's names for the probes."""
    (run_id,) = (path.stem for path in results.glob("cases/*.parquet") if path.name != SCHEMA_FILE)
    users_names = {Path(own).stem: Path(probe).stem for probe, own in tree.renamed.items()}
    own_probes = [tree.renamed.get(probe, probe) for probe in options.probe]
    at_commit = options.model_copy(update={"ref": tree.commit, "probe": own_probes})

    def relabelled(row: Row) -> Row:
        return {**row, "probe": users_names.get(row["probe"], row["probe"]), "reproduce": reproduce(at_commit, row)}

    return comparison.by_key([relabelled(row) for row in tables.rows_of(results, "cases", run_id)])
