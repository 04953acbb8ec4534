"""Which earlier rows a run is compared with: by board, clock, branch and inputs."""

import numpy as np
import pytest
from support.changes import from_night, listed, summary
from support.histories import history, run_of, save

from tt_sceneseg.results import find_changes
from tt_sceneseg.results.analysis import review
from tt_sceneseg.results.analysis.metrics import MACHINE
from tt_sceneseg.results.store import tables


def test_machines_are_never_compared_and_a_short_history_says_so(times):
    times[37:] *= 2
    frame = history(times)
    frame.loc[frame["run_id"] >= "night00037", "host"] = "other"
    changes = find_changes(frame)
    assert changes.empty
    assert changes.attrs["too_little_history"] == 16
    assert changes.attrs["series"] == 32
    assert "16 series closely: each needs 5 earlier runs (card se c0 kernel, card se c0 stock," in summary(frame)


@pytest.mark.parametrize("column", ["seed", "weights_hash", "channel_order", "sample_hash"])
def test_other_inputs_are_another_series(times, column):
    frame = history(times).assign(output_hash="a", max_abs_err=1e-4, selection="all", **{column: "usual"})
    frame.loc[frame["run_id"] == "night00039", [column, "output_hash", "max_abs_err"]] = "other", "b", 1.0
    assert listed(frame) == []


def test_history_follows_the_board_and_a_move_to_another_is_no_change(times):
    times[39, 2] *= 2
    frame = history(times).assign(board_id="serial-1", selection="all")
    frame["host"] = "pod-" + frame["run_id"]
    frame.loc[from_night(frame, 39), ["board_id", "time"]] = "serial-2", 1e9
    assert listed(frame) == [("c1", "kernel", "time", "worse", 39)]
    assert listed(frame[frame["case"] != "c0"].assign(board_id="card0")) == []


def test_times_of_another_clock_are_another_series_and_the_hosts_are_judged_too(times):
    frame = history(times).assign(host_time=1e5, time_source="device")
    frame.loc[frame["run_id"] < "night00020", ["time_source", "time", "host_time"]] = None, 1.0, np.nan
    frame.loc[from_night(frame, 39), "host_time"] = 2e5
    assert listed(frame) == [("c0", "kernel", "host_time", "worse", 39)]


@pytest.mark.parametrize(
    "aside", [{"git_dirty": True}, {"git_branch": "topic"}, {"git_branch": "topic", "scheduled": True}]
)
def test_a_run_aside_is_judged_and_is_no_baseline(aside):
    frame = history(np.ones((3, 1))).assign(macs=[5, 4, 5], git_dirty=False, git_branch="main", scheduled=True)
    for name, value in ({"scheduled": False} | aside).items():
        frame.loc[1, name] = value
    assert find_changes(frame).empty
    assert list(find_changes(frame[:2], "night00001")["direction"]) == ["better"]
    assert list(find_changes(frame.assign(**aside))["direction"]) == ["worse"]  # with no other history


# A probe that stands alone

INPUT_COLUMNS = ["weights_hash", "channel_order"]


def across_formats(times, column, values, first_null_night):
    """Make a history with each night's value in that column. The case c0 does not ask for it, and the others do."""
    frame = history(times).assign(selection="all", run_complete=True, **{column: np.repeat(values, times.shape[1])})
    frame["output_hash"] = frame[column].mask(frame["case"] == "c0", "always the same")
    frame.loc[(frame["case"] == "c0") & (frame["run_id"] >= run_of(first_null_night)), column] = None
    return frame


@pytest.mark.parametrize("column", INPUT_COLUMNS)
@pytest.mark.parametrize("first_null_night", [0, 20, 39])
def test_a_series_that_does_not_use_an_input_keeps_its_history(times, tmp_path, column, first_null_night):
    values = ["a"] * 37 + ["b"] * 2 + ["c"]
    times[37:, 2:] *= np.linspace(0.5, 2, 14)  # the others' times depend on the input
    assert listed(across_formats(times, column, values, first_null_night)) == []

    times[39, 0] *= 1.1
    frame = across_formats(times, column, values, first_null_night)
    assert listed(frame) == [("c0", "kernel", "time", "worse", 39)]
    save(tmp_path, frame[frame["run_id"] >= run_of(28)])
    reviewed = review.Review.of(tmp_path)
    assert reviewed.verdict == "PASSED: 16 passed; 1 worse than before"
    assert reviewed.changes.attrs["too_little_history"] == 14
    assert reviewed.history.groupby("case")["run_id"].nunique()[["c0", "c1"]].tolist() == [12, 1]


def test_what_was_accepted_under_other_weights_stays_accepted(tmp_path):
    frame = across_formats(np.ones((6, 4)), "weights_hash", list("aabbbb"), first_null_night=5).assign(macs=5)
    frame.loc[from_night(frame, 1), "macs"] = 6
    frame = frame[(frame["case"] == "c0") | (frame["run_id"] < run_of(3))]
    save(tmp_path, frame[frame["run_id"] < run_of(5)])
    assert list(review.accept(tmp_path)["metric"]) == ["status", "status", "work"]
    save(tmp_path, frame)
    assert listed(tables.load(tmp_path)) == []
    assert review.Review.of(tmp_path).changes.empty


@pytest.mark.parametrize("column", INPUT_COLUMNS)
@pytest.mark.parametrize("status", ["crashed", "hung", "failed"])
def test_a_row_that_broke_before_its_probe_asked_stays_in_its_series(tmp_path, column, status):
    frame = across_formats(np.ones((4, 4)), column, list("aaba"), first_null_night=0)
    frame.loc[from_night(frame, 3, "c1"), ["status", column, "output_hash"]] = status, None, None
    assert listed(frame) == [("c1", "kernel", "status", "worse", 3)]
    assert find_changes(frame)["last_run_before"].iloc[0] == run_of(1)
    save(tmp_path, frame)
    assert review.Review.of(tmp_path).worse == 1


def test_a_case_that_used_weights_has_vanished_from_a_run_in_which_none_does(tmp_path):
    frame = across_formats(np.ones((3, 4)), "weights_hash", list("aaa"), first_null_night=0)[:-2]
    assert listed(frame) == [("c1", variant, "status", "worse", 2) for variant in ("kernel", "stock")]
    save(tmp_path, frame)
    assert review.Review.of(tmp_path).worse == 2


def test_the_machine_is_found_once_from_both_kinds_of_series(times):
    times[39] *= 1.2
    frame = across_formats(times, "weights_hash", ["a"] * 40, first_null_night=0)
    assert listed(frame) == [(MACHINE, MACHINE, "time", "worse", 39)]


def test_other_weights_do_not_bring_back_a_machine_that_became_faster(times):
    times[10:] *= 0.8
    frame = history(times).assign(weights_hash=np.repeat(["a"] * 30 + ["b"] * 10, 16))
    assert listed(frame) == [(MACHINE, MACHINE, "time", "better", 10)]
