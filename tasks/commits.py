"""Runs of other commits. Each is a process of its own, which keeps the hang protocol."""

from prefect import task
from prefect.utilities.annotations import quote

from tasks import FRESH, named
from tt_sceneseg.commits import at_ref, overnight, turns
from tt_sceneseg.commits.trees import Tree, Trees
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results.analysis.comparison import Rows

run_at_ref = task(name="run at a commit", **FRESH)(at_ref.run_at_ref)
with_culprits = task(name="bisect changes", **FRESH)(overnight.with_culprits)
_measure = task(name="measure a commit", **FRESH)(turns.measure)


def measure(trees: Trees, tree: Tree, options: Options, steps: str) -> Rows:
    return named(_measure, f"{tree}: {'timing' if steps == 'timing' else 'checks'}")(trees, quote(tree), options, steps)
