"""The tasks that run other commits. Each commit is a process of its own, which keeps the hang protocol."""

from prefect import task
from prefect.utilities.annotations import quote

from tasks import FRESH, named
from tt_sceneseg.commits import at_ref, measuring, overnight
from tt_sceneseg.commits.trees import Tree, Trees
from tt_sceneseg.harness.options import Options

run_at_ref = task(name="run at a commit", **FRESH)(at_ref.run_at_ref)
with_culprits = task(name="bisect changes", **FRESH)(overnight.with_culprits)
_measure = task(name="measure a commit", **FRESH)(measuring.measure)


def measure(trees: Trees, tree: Tree, options: Options, steps: str) -> measuring.Measured:
    """Measure a commit in a task that is named after it and its steps, which are `checks` or `timing`."""
    return named(_measure, f"{tree}: {steps}")(trees, quote(tree), options, steps)
