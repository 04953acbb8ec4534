"""The totals of the frame's profile are a row, and so a series."""

from unittest.mock import Mock

import pytest
from support.stored_runs import store

from tt_sceneseg.commits.stored import compare_runs
from tt_sceneseg.contract.promise import Promise
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.profiling import profiled
from tt_sceneseg.harness.rows import rows_of
from tt_sceneseg.results.render import proof
from tt_sceneseg.results.store import schema
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Job, Probe

JOB = Job(Probe("p", "p", "p"), schema.PROFILE_CASE, {schema.PROFILE_VARIANT: Promise(timed=False)}, is_profile=True)
COUNTS = {"macs": 8, "dram_bytes": 8, "vector_cycles": 8, "transfers": 8}
PROGRAM = COUNTS | {"useful_macs": 8, "floor_ns": 1.0, "estimated_ns": 2.0, "bound": "dram", "block_time_ns": None}


def row_of(answer):
    """Give the row of a profile whose worker answers this."""
    outcome = profiled(JOB, supervisor=Mock(call=lambda function: answer), record=Mock())
    (row,) = rows_of(JOB, [outcome])
    return schema.flat(row)


@pytest.mark.parametrize(
    ("count", "grown", "before", "after"),
    [
        *((count, [PROGRAM, PROGRAM | {count: 9}], 16, 17) for count in COUNTS),
        ("programs", [PROGRAM, PROGRAM, PROGRAM | dict.fromkeys(COUNTS, 0)], 2, 3),
    ],
)
def test_a_total_that_grows_is_worse_on_the_next_run_and_in_compare(count, grown, before, after, tmp_path):
    base = store(tmp_path, [row_of([PROGRAM, PROGRAM])], night=0)
    head = store(tmp_path, [row_of(grown)], night=1)
    assert head.regressions[["count", "before", "after"]].values.tolist() == [[count, before, after]]
    comparison = compare_runs(base.run_id, head.run_id, Options(results=str(tmp_path)), threshold=0.03)
    assert comparison.verdict == "WORSE: 1 worse"


def test_a_profile_proves_no_result_and_one_that_breaks_is_no_pass(tmp_path):
    assert proof.summary(store(tmp_path, [row_of([PROGRAM])]).run).startswith("This run proved no row right")
    fault = Fault(FaultKind.ERROR, "out of L1", Activity("profiling stem", Blame.KERNEL))
    assert store(tmp_path, [row_of(fault)], night=1).verdict == "NOT ALL MEASURED: 1 crashed; 1 worse than before"
