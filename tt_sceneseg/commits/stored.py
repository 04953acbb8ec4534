"""Takes stored runs as the sides of a comparison, or as the ends of a bisection."""

from tt_sceneseg.commits.answer import Lack
from tt_sceneseg.commits.measuring import LEVELS, Measured, matching_rows, require_known
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results.analysis import comparison
from tt_sceneseg.results.analysis.comparison import Comparison, Rows
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.schema import RUN_ID
from tt_sceneseg.system.errors import InputError


def is_run(name: str, options: Options) -> bool:
    return bool(RUN_ID.fullmatch(name)) or any(path.stem == name for path in options.root.glob("cases/*.parquet"))


def compare_runs(base: str, head: str, options: Options, threshold: float) -> Comparison:
    """Set the chosen rows of two stored runs beside each other."""
    base_rows = _rows_of(base, options)
    head_rows = _rows_of(head, options)
    backends = {row["backend"] for row in (*base_rows.values(), *head_rows.values())}
    if len(backends) > 1:
        raise InputError(f"the runs are on different backends: {' and '.join(sorted(backends))}")
    before = _chosen(base_rows, options)
    after = _chosen(head_rows, options)
    require_known(before, after)
    return Comparison(base, head, comparison.of_runs(before.rows, after.rows, threshold), threshold, turns=0)


def commit_of(name: str, options: Options) -> str:
    """Give the commit that a run measured the chosen probes at. A ref is given back as it is."""
    if not is_run(name, options):
        return name
    rows = matching_rows(_rows_of(name, options), "probe", options.probe).rows
    commit = next((row["git_commit"] for row in rows.values()), None)
    if not commit:
        raise InputError(f"run {name} has no commit for the chosen probes")
    return commit


def _rows_of(run_id: str, options: Options) -> Rows:
    rows = comparison.by_key(tables.rows_of(options.root, "cases", run_id))
    if not rows:
        raise InputError(f"{options.root} has no run {run_id}")
    return rows


def _chosen(rows: Rows, options: Options) -> Measured:
    lacks: dict[Lack, str] = {}
    for level in LEVELS:
        rows, unmatched = matching_rows(rows, level, getattr(options, level))
        lacks |= unmatched
    return Measured(rows, lacks)
