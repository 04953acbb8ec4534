"""Changes that have no noise, accepting them, and the verdict that a run gets from its history."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from support.changes import from_night, listed, summary
from support.histories import history, night_of, run_of, save
from support.stored_runs import store
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.results import find_changes
from tt_sceneseg.results.analysis import comparison, review
from tt_sceneseg.results.render import change_wording
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.rows import Status


def test_bits_errors_and_statuses(times):
    frame = history(times).assign(output_hash="aa", max_abs_err=1e-4, driver="2.0")
    frame.loc[from_night(frame, 30), ["output_hash", "max_abs_err", "driver"]] = "bb", 3e-4, "2.1"
    frame.loc[from_night(frame, 35, "c1"), "status"] = "failed"
    frame.loc[from_night(frame, 39, "c2"), ["status", "time"]] = "not_run", np.nan
    assert listed(frame) == [
        ("c1", "kernel", "status", "worse", 35),
        ("c0", "kernel", "error", "worse", 30),
        ("c0", "kernel", "output", "changed", 30),
    ]
    assert find_changes(frame)["differed"].iloc[-1] == "driver 2.0 → 2.1"


def test_a_case_has_vanished_only_from_a_run_that_was_asked_for_it(times):
    frame = history(times).assign(selection="all")
    frame = frame[~from_night(frame, 38)]
    assert listed(frame) == [("c0", "kernel", "status", "worse", 38)]
    assert listed(frame.assign(selection=np.where(frame["run_id"] >= "night00038", "some", "all"))) == []


def test_accept_and_exclude(times, tmp_path):
    def command(*words):
        return CliRunner().invoke(app, [*words, "--results", str(tmp_path)])

    times[20:, 2] *= 1.2
    times[39, 4] *= 1.5
    frame = history(times)
    save(tmp_path, frame[~from_night(frame, 30)])
    assert "3 worse" in command("changes").output

    assert command("exclude", "night00039").exit_code == 0
    assert "2 worse" in command("changes").output

    assert command("accept", "--case", "c1").exit_code == 0
    assert command("accept", "night00030").exit_code == 0
    assert "No changes" in command("changes").output

    assert command("exclude", "night00039", "--undo").exit_code == 0
    assert "se c2 kernel" in command("changes").output

    for refused in (["exclude", "nonight"], ["accept"], ["accept", "--case", "c7"]):
        assert command(*refused).exit_code == 2
    assert len(pd.read_parquet(tmp_path / "cases")) == 630


@pytest.mark.parametrize(
    ("counts", "wanted"),
    [
        ([5, 5], []),
        ([5, 6], [("worse", 1, 5, 6)]),
        ([5, 6, 5], []),
        ([6, 5, 5], [("better", 1, 6, 5)]),
        ([6, 5, 6, 7], [("worse", 2, 5, 7)]),
    ],
)
@pytest.mark.parametrize("count", ["macs", "dram_bytes", "programs", "vector_cycles", "transfers"])
def test_work_is_judged_exactly_and_with_no_history(count, counts, wanted):
    changes = find_changes(history(np.ones((len(counts), 1))).assign(**{count: counts}))
    assert [(row.direction, night_of(row.first_run), row.before, row.after) for row in changes.itertuples()] == wanted
    assert set(changes["metric"]) <= {"work"}
    assert set(changes["count"]) <= {count}


def test_accepted_work_is_the_baseline_and_a_wrong_kernels_is_not(tmp_path):
    frame = history(np.ones((4, 1))).assign(macs=[5, 6, 1, 6], status=["passed", "passed", "failed", "passed"])
    save(tmp_path, frame)
    assert list(review.accept(tmp_path, metric="work")["first_run"]) == ["night00001"]
    assert find_changes(tables.load(tmp_path)).empty


@pytest.mark.parametrize(
    ("column", "values", "metric"),
    [
        ("status", ["failed", "passed", "failed"], "status"),
        ("status", ["passed", "hung", "passed", "hung"], "status"),
        ("max_abs_err", [1e-3, 1e-5, 1e-5, 1e-3], "error"),
    ],
)
def test_what_was_mended_and_breaks_again_is_listed(column, values, metric):
    frame = history(np.ones((len(values), 1))).assign(**{column: values})
    assert listed(frame) == [("c0", "kernel", metric, "worse", len(values) - 1)]


def test_one_verdict_about_this_run_that_counts_a_kernel_once(tmp_path):
    frame = history(np.ones((3, 4))).assign(macs=1, max_abs_err=1e-5, run_complete=True, selection="all")
    frame.loc[from_night(frame, 1, "c1"), "macs"] = 2
    frame.loc[from_night(frame, 2), ["macs", "max_abs_err"]] = 2, 1e-4
    frame.loc[frame["run_id"] == "night00002", "selection"] = "c0 only"
    save(tmp_path, frame[:-2].assign(fail_on_regression=True))
    reviewed = review.Review.of(tmp_path)
    assert (reviewed.verdict, reviewed.exit_status) == ("FAILED: 2 passed; 1 worse than before", 1)
    assert len(reviewed.changes) == 2
    assert change_wording.changes_summary(reviewed.changes).startswith("Changes: 1 worse.")
    assert f"<h1>{reviewed.verdict}</h1>" in write_report(reviewed, tmp_path / "report.html").read_text()


def test_a_kernel_that_is_worse_on_two_boards_counts_once(tmp_path):
    frame = history(np.ones((3, 2))).assign(macs=1, run_complete=True, selection="all")
    frame.loc[from_night(frame, 2), "macs"] = 2
    save(tmp_path, pd.concat([frame.assign(board_id=board) for board in ("serial-1", "serial-2")]))
    reviewed = review.Review.of(tmp_path)
    assert (len(reviewed.changes), reviewed.worse) == (2, 1)
    assert change_wording.changes_summary(reviewed.changes).startswith("Changes: 1 worse.")


# One judge

STATUSES = [status.value for status in Status]


@pytest.mark.parametrize(("before", "after"), [pair for pair in product([None, *STATUSES], repeat=2) if any(pair)])
def test_the_night_and_compare_agree_on_every_pair_of_statuses(tmp_path, before, after):
    """None stands for a run that lacks the row."""
    frame = history(np.ones((2, 2))).assign(status=[before, "passed", after, "passed"], time=np.nan, selection="all")
    frame = frame.dropna(subset="status")
    save(tmp_path, frame)
    base, head = (comparison.by_key(tables.rows_of(tmp_path, "cases", run_of(night))) for night in (0, 1))
    (kernel,) = (row for row in comparison.of_runs(base, head, 0.03) if row.key[-1] == "kernel")
    by_compare = kernel.verdicts.get("status")

    is_harmless_new_case = before is None and by_compare != "worse"
    if is_harmless_new_case or by_compare in ("same", "cannot tell"):
        assert listed(frame) == []
    else:
        assert listed(frame) == [("c0", "kernel", "status", by_compare, 1)]


COUNTED = {"floor_ns": 1.0, "dram_bytes": 8}


@pytest.mark.parametrize(
    ("before", "after", "wanted"),
    [
        ({"max_abs_err": 1e-4}, {"max_abs_err": 1.2e-4}, {}),
        ({"max_abs_err": 1e-4}, {"max_abs_err": 1.3e-4}, {"error": "worse"}),
        ({"max_abs_err": 1e-4}, {"max_abs_err": 0.0}, {"error": "better"}),
        ({"max_abs_err": 0.0}, {"max_abs_err": 9e-8}, {}),
        ({"output_hash": "a"}, {"output_hash": "b"}, {"output": "changed"}),
        ({"output_hash": "a", "seed": 0}, {"output_hash": "b", "seed": 1}, {}),
        ({"output_hash": "a", "weights_hash": "w"}, {"output_hash": "b", "weights_hash": "other"}, {}),
        ({"output_hash": "a", "weights_hash": "w"}, {"output_hash": "b"}, {"output": "changed"}),
        ({"programs": 1}, {"programs": 2}, {"work": "worse"}),
        ({"macs": 5, "programs": 2}, {"macs": 6, "programs": 1}, {"work": "worse"}),
        (COUNTED, COUNTED | {"dram_bytes": 7}, {"work": "better"}),
        ({"dram_bytes": 7}, {"dram_bytes": 8}, {"work": "worse"}),
        ({"dram_bytes": 7}, COUNTED, {}),
        ({"check_races": True}, {}, {"checks": "worse"}),
        ({"programs": 1}, {}, {"checks": "worse"}),
        ({}, {"check_races": True, "programs": 1}, {}),
    ],
)
def test_the_night_and_compare_agree_on_all_else_that_has_no_noise(tmp_path, before, after, wanted):
    store(tmp_path, [before])
    reviewed = store(tmp_path, [after], night=1)
    assert dict(zip(reviewed.changes["metric"], reviewed.changes["direction"], strict=True)) == wanted

    run_ids = tables.load(tmp_path)["run_id"]
    base, head = (comparison.by_key(tables.rows_of(tmp_path, "cases", run_id)) for run_id in run_ids)
    (difference,) = comparison.of_runs(base, head, 0.03)
    assert {metric: verdict for metric, verdict in difference.verdicts.items() if verdict != "same"} == wanted


def test_a_probes_own_dram_bytes_never_become_the_baseline_of_the_counted_ones():
    assert listed(history(np.ones((3, 1))).assign(dram_bytes=[8, 1, 8], floor_ns=[1, np.nan, 1])) == []


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("status", ["unsupported", "failed", "passed"]),
        ("status", ["unsupported", "failed", "hung", "passed"]),
        ("max_abs_err", [1e-4, 1e-2, 1e-5]),
        ("max_abs_err", [1e-4, 1e-2, 1e-3, 1e-5]),
        ("time", np.repeat([100.0, 150.0, 80.0], 8)),
    ],
)
def test_a_loss_that_was_more_than_made_good_is_no_longer_worse(column, values):
    frame = history(np.ones((len(values), 1))).assign(**{column: values})
    assert list(find_changes(frame)["direction"]) == ["better"]


def test_a_kernel_that_breaks_in_ever_new_ways_stays_worse():
    frame = history(np.ones((5, 1))).assign(status=["passed", "failed", "hung", "crashed", "error"])
    assert listed(frame)[0] == ("c0", "kernel", "status", "worse", 1)


def test_a_new_case_that_is_broken_is_listed_until_it_passes_or_is_accepted(tmp_path):
    frame = history(np.ones((4, 2))).assign(selection="all").drop(index=0)
    frame.loc[[2, 4], "status"] = "failed"
    assert listed(frame.loc[:5]) == [("c0", "kernel", "status", "worse", 1)]
    assert listed(frame) == [("c0", "kernel", "status", "better", 3)]
    assert listed(frame.loc[:5].assign(selection=["stock only", *["all"] * 4])) == []
    save(tmp_path, frame.loc[:5])
    assert list(review.accept(tmp_path)["before"]) == ["absent"]
    assert listed(tables.load(tmp_path)) == []


# What went unchecked


def checked(nights):
    columns = {"check_races": True, "check_edges": True, "macs": 5, "schema_version": 3, "run_complete": True}
    return history(np.ones((nights, 2))).assign(**columns).astype({"check_races": "boolean", "check_edges": "boolean"})


@pytest.mark.parametrize(("column", "name"), [("check_races", "races"), ("macs", "macs"), ("time", "time")])
@pytest.mark.parametrize("backend", ["card", "cpu"])
def test_what_was_checked_and_is_now_null_is_worse_until_it_is_back(column, name, backend):
    frame = checked(4).assign(backend=backend)
    frame.loc[[2, 4], column] = None
    assert listed(frame[:6]) == [("c0", "kernel", "checks", "worse", 1)]
    assert change_wording.changes_table(find_changes(frame[:6]))[1][0][2] == f"no longer checked or measured: {name}"
    assert listed(frame) == []


def test_a_row_that_did_not_pass_has_lost_no_check_and_a_new_check_is_no_change():
    frame = checked(3)
    frame.loc[[0, 4], "check_races"] = None
    frame.loc[4, "status"] = "hung"
    assert listed(frame) == [("c0", "kernel", "status", "worse", 2)]


def test_the_cpu_times_of_older_formats_may_stop_and_their_changes_go_with_them(times):
    times[20:, 0] *= 2
    times[30:] *= 1.5
    frame = history(times).assign(backend="cpu", schema_version=2)
    assert len(listed(frame)) == 2
    frame.loc[frame["run_id"] == run_of(39), ["schema_version", "time"]] = 3, np.nan
    assert summary(frame) == "No changes."
    assert {metric for _, _, metric, *_ in listed(frame.assign(backend="card"))} == {"checks"}


@pytest.mark.parametrize(("other", "exit_status"), [("passed", 0), ("unsupported", 3)])
def test_a_simulator_that_could_run_nothing_has_passed_nothing(tmp_path, other, exit_status):
    rows = [{"status": "unsupported"}, {"variant": "stock", "status": other}]
    assert store(tmp_path, rows, backend="sim").exit_status == exit_status


@pytest.mark.parametrize(("column", "is_bisected"), [("check_races", True), ("time", False)])
def test_a_lost_check_comes_with_the_command_that_finds_its_commit(tmp_path, column, is_bisected):
    store(tmp_path, [{"check_races": True, "time": 1e5}], git_commit="a" * 40)
    later = store(tmp_path, [{"check_races": True, "time": 1e5, column: None}], night=1, git_commit="b" * 40)
    (command,) = later.changes["bisect"]
    assert command.endswith("--variant kernel --metric checks") == is_bisected


def test_a_lost_check_counts_in_the_verdict_and_can_be_accepted(tmp_path):
    frame = checked(3).assign(fail_on_regression=True)
    frame.loc[from_night(frame, 1), ["check_races", "macs"]] = None
    save(tmp_path, frame)
    assert review.Review.of(tmp_path).verdict == "FAILED: 2 passed; 1 partly unchecked; 1 worse than before"
    assert list(review.accept(tmp_path, metric="checks")["before"]) == ["races, macs"]
    assert review.Review.of(tmp_path).verdict == "PASSED: 2 passed"

    frame.loc[from_night(frame, 2), "check_edges"] = None
    save(tmp_path, frame)
    assert list(review.Review.of(tmp_path).changes["before"]) == ["edges"]


def test_the_verdict_counts_the_rows_whose_note_says_that_they_went_unchecked(tmp_path):
    notes = [
        "races were not checked, and work not counted: why",
        "it tripped the watcher, and was run again without it",
    ]
    save(tmp_path, checked(1).assign(note=notes))
    assert review.Review.of(tmp_path).verdict == "PASSED: 2 passed; 1 partly unchecked"
