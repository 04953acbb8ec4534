"""Measures one commit for a comparison, leaving out what it lacks of the selection."""

import tempfile
from collections.abc import Collection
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
    lacks: dict[Lack, str]  # each with the commit's own words for it, if it gave any


def measure(trees: Trees, tree: Tree, options: Options, steps: str) -> Measured:
    """Run a commit. If it refuses a name of the selection as unknown, run it again without that name."""
    results = Path(tempfile.mkdtemp(dir=trees.scratch))
    try:
        trees.run(tree, options.model_copy(update={"results": str(results)}), steps)
    except CannotRun as error:
        for lack in error.lacks:
            if lack == NO_VARIANT_FLAG and options.variant:
                return _measure_all_variants(trees, tree, options, steps)
            if lack.what in LEVELS and lack.name in getattr(options, lack.what):
                rest = _measure_without(lack, trees, tree, options, steps)
                return Measured(rest.rows, rest.lacks | {lack: str(error)})
        raise
    return Measured(_rows_in(results, tree, options), {})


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
    unknown = base.lacks.keys() & head.lacks.keys()
    if unknown:
        lack = min(unknown, key=lambda lack: (LEVELS.index(lack.what), lack.name))
        raise InputError(f"neither side has the {lack.what} {lack.name!r}. {head.lacks[lack]}".strip())
    if not (base.rows or head.rows):
        raise InputError("neither side has the chosen probes, cases and variants")


def without_spare_yardsticks(base: Rows, head: Rows, options: Options) -> Rows:
    """Leave out base's variants that were not chosen and that head did not run. They were only there as yardsticks."""
    chosen = matching_rows(base, "variant", options.variant).rows
    return {key: row for key, row in base.items() if key in chosen or key in head}


def _matching(level: str, wanted: str, names: list[str]) -> list[str]:
    if level == "probe":
        return [name for name in names if name == Path(wanted).stem]
    return selection.matching(level, wanted, names)


def _measure_without(lack: Lack, trees: Trees, tree: Tree, options: Options, steps: str) -> Measured:
    """Measure the rest of the selection. With no probe left, say, the commit lacks all its cases and variants too."""
    left = [name for name in getattr(options, lack.what) if name != lack.name]
    if left:
        return measure(trees, tree, options.model_copy(update={lack.what: left}), steps)
    levels_below = LEVELS[LEVELS.index(lack.what) + 1 :]
    return Measured({}, {Lack(what=level, name=name): "" for level in levels_below for name in getattr(options, level)})


def _measure_all_variants(trees: Trees, tree: Tree, options: Options, steps: str) -> Measured:
    """Measure a release that has no `--variant`, and choose among its rows afterwards."""
    whole = measure(trees, tree, options.model_copy(update={"variant": []}), steps)
    chosen = matching_rows(whole.rows, "variant", options.variant)
    return Measured(chosen.rows, whole.lacks | chosen.lacks)


def _rows_in(results: Path, tree: Tree, options: Options) -> Rows:
    """Read the one run of a results folder, with the user's names for the probes."""
    (run_id,) = (path.stem for path in results.glob("cases/*.parquet") if path.name != SCHEMA_FILE)
    users_names = {Path(own).stem: Path(probe).stem for probe, own in tree.renamed.items()}
    own_probes = [tree.renamed.get(probe, probe) for probe in options.probe]
    at_commit = options.model_copy(update={"ref": tree.commit, "probe": own_probes})

    def relabelled(row: Row) -> Row:
        return {**row, "probe": users_names.get(row["probe"], row["probe"]), "reproduce": reproduce(at_commit, row)}

    rows = tables.rows_of(results, "cases", run_id)
    if not selection.scans_rewrites(options) and selection.SCAN_OF_REWRITES not in options.probe:
        rows = [row for row in rows if row["probe"] != selection.SCAN_OF_REWRITES]  # f71a37b adds it to any `--scan`
    return comparison.by_key([relabelled(row) for row in rows])
