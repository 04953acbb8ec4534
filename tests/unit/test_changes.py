"""What `find_changes` lists, and the verdict that a run gets from its history."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from support.histories import history, night_of, noisy, on_a_busy_machine, run_of, save
from support.stored_runs import store
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.results import find_changes
from tt_sceneseg.results.analysis import comparison, review
from tt_sceneseg.results.analysis.metrics import MACHINE
from tt_sceneseg.results.render import change_wording
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.rows import Status


@pytest.fixture
def times():
    return noisy(np.random.default_rng(1), 40, slow_fraction=0)


def listed(frame):
    """Each change as its case, variant, metric, direction and first night."""
    changes = find_changes(frame).itertuples()
    return [(row.case, row.variant, row.metric, row.direction, night_of(row.first_run)) for row in changes]


def from_night(frame, night, case="c0"):
    """Choose the rows of one case's kernel from this night on."""
    return (frame["run_id"] >= run_of(night)) & (frame["case"] == case) & (frame["variant"] == "kernel")


def summary(frame):
    return change_wording.changes_summary(find_changes(frame))


@pytest.mark.parametrize("night", [39, 38, 30, 8])
def test_a_change_is_listed_with_its_first_run_and_what_differed(times, night):
    times[night:, 2] *= 1.1
    frame = history(times).assign(ttnn_version="0.76.0")
    frame["git_commit"] = np.where(frame["run_id"] >= run_of(night), "b" * 40, "a" * 40)
    assert listed(frame) == [("c1", "kernel", "time", "worse", night)]
    change = find_changes(frame).iloc[0]
    assert change["last_run_before"] == run_of(night - 1)
    assert change["differed"] == "commit aaaaaaaaaa → bbbbbbbbbb"
    assert change["ratio"] == pytest.approx(1.1, abs=0.03)


@pytest.mark.parametrize("nights", [slice(20, 21), slice(20, 22), slice(20, 30), slice(37, 39), slice(38, 39)])
def test_a_change_that_was_undone_is_not_listed(times, nights):
    times[nights, 2] *= 1.2
    assert listed(history(times)) == []


@pytest.mark.parametrize("night", [39, 20])
def test_a_slow_machine_is_reported_once_and_hides_no_change(times, night):
    times[night:] *= 1.2
    assert listed(history(times)) == [(MACHINE, MACHINE, "time", "worse", night)]
    times[39, 0] *= 1.1
    assert ("c0", "kernel", "time", "worse", 39) in listed(history(times))


def test_all_kernels_slower_with_stock_unchanged_is_not_the_machine(times):
    times[39, ::2] *= 1.2
    assert sorted(listed(history(times))) == [(f"c{i}", "kernel", "time", "worse", 39) for i in range(8)]


@pytest.mark.parametrize("machine", [0.5, 0.8, 1.3])
@pytest.mark.parametrize("since", [15, 35])
def test_slower_kernels_are_found_on_a_machine_whose_speed_has_changed(times, machine, since):
    times[since:] *= machine
    times[39, ::2] *= 1.15
    of_series = [change for change in listed(history(times)) if change[0] != MACHINE]
    assert sorted(of_series) == [(f"c{i}", "kernel", "time", "worse", 39) for i in range(8)]


def test_slower_kernels_are_found_on_the_night_after_the_machine_became_faster(times):
    times[38:] *= 0.8
    times[39, ::2] *= 1.15
    assert ("c0", "kernel", "time", "worse", 39) in listed(history(times))


def test_a_faster_stock_is_not_held_against_the_kernels_on_a_machine_that_became_slower(times):
    times[15:] *= 1.3
    times[39, 1::2] *= 0.8
    assert {change[1:4] for change in listed(history(times)) if change[0] != MACHINE} == {("stock", "time", "better")}


def test_one_pair_is_enough_to_tell_a_slow_machine(times):
    times[39] *= 1.3
    assert listed(history(times[:, :2])) == [(MACHINE, MACHINE, "time", "worse", 39)]


def test_machines_are_never_compared_and_a_short_history_says_so(times):
    times[37:] *= 2
    frame = history(times)
    frame.loc[frame["run_id"] >= "night00037", "host"] = "other"
    changes = find_changes(frame)
    assert changes.empty
    assert changes.attrs["too_little_history"] == 16
    assert changes.attrs["series"] == 32
    assert "16 series closely: each needs 5 earlier runs (card se c0 kernel, card se c0 stock," in summary(frame)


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
@pytest.mark.parametrize("count", ["macs", "dram_bytes", "programs"])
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


@pytest.mark.parametrize("nights", [5, 20, 70])
def test_a_speed_up_that_lasted_is_the_baseline(nights):
    times = noisy(np.random.default_rng(2), 10 + nights + 3, slow_fraction=0)
    times[10:-3, 0] /= 2
    for end in (-2, -1, None):
        assert listed(history(times[:end])) == [("c0", "kernel", "time", "worse", 10 + nights)]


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


@pytest.mark.parametrize("rate", [1.001, 0.9995, 1.004])
def test_a_drifting_machine_is_not_blamed_on_its_kernels(rate):
    times = noisy(np.random.default_rng(3), 200, slow_fraction=0) * rate ** np.arange(200)[:, None]
    assert {case for case, *_ in listed(history(times))} == {MACHINE}


def test_a_drift_of_the_kernels_alone_is_theirs():
    times = noisy(np.random.default_rng(3), 200, slow_fraction=0)
    times[:, ::2] *= 1.001 ** np.arange(200)[:, None]
    assert {(case, variant) for case, variant, *_ in listed(history(times))} == {(f"c{i}", "kernel") for i in range(8)}


def test_a_second_speed_is_a_change_only_when_it_stays():
    rng = np.random.default_rng(4)
    times = noisy(rng, 70, 4, slow_fraction=0)
    times[:, 0] *= np.where((rng.random(70) < 0.2) | (np.arange(70) >= 63), 1.3, 1)
    assert not any(case == "c0" for end in range(40, 64) for case, *_ in listed(history(times[:end])))
    assert [change[:4] for change in listed(history(times))] == [("c0", "kernel", "time", "worse")]


def test_a_series_that_turns_noisy_raises_no_alarm_and_still_shows_a_large_change():
    rng = np.random.default_rng(5)
    spread = np.where((np.arange(60)[:, None] >= 40) & (np.arange(4) == 0), 0.25, 0.02)
    samples = 1e4 * rng.lognormal(0, spread[..., None], (60, 4, 15))
    samples[-1, 0] *= 3
    frame = history(np.median(samples, -1)).assign(time_samples=list(samples.reshape(-1, 15)))
    assert not any(listed(frame[: 4 * end]) for end in range(41, 60))
    assert listed(frame) == [("c0", "kernel", "time", "worse", 59)]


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


@pytest.mark.parametrize("night", [1, 2, 3, 4])
@pytest.mark.parametrize("backend", ["card", "sim"])
def test_an_early_slowdown_is_listed_at_once_and_stays_with_its_run(times, night, backend):
    times = times if backend == "card" else np.ones_like(times)
    times[night:, 2] *= 1.5
    for end in (night + 1, 5, 6, 7, 40):
        assert listed(history(times[:end]).assign(backend=backend)) == [("c1", "kernel", "time", "worse", night)]


def test_the_times_shown_are_measured_and_the_machines_part_stands_apart(times):
    times[39] *= 0.8
    times[39, 2] *= 1.5
    changes = find_changes(history(times)).query("case == 'c1'")
    assert changes[["before", "after"]].values.tolist() == [list(times[38:, 2])]
    assert changes[["ratio", "machine_ratio"]].values[0] == pytest.approx([1.5, 0.8], rel=0.03)
    wording = change_wording.changes_table(changes)[1][0][2]
    measured, own, machines = (1 + int(percent) / 100 for percent in re.findall(r"([+-]\d+)%", wording))
    assert "the machine's -20%" in wording
    assert measured == pytest.approx(times[39, 2] / times[38, 2], abs=0.005)
    assert measured == pytest.approx(own * machines, abs=0.015)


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


# Noisy histories


def busy_times(seed, nights):
    rng = np.random.default_rng(seed)
    return on_a_busy_machine(rng, 1e4 * rng.lognormal(0, 0.05, (nights, 6)), noise=0.6)


@pytest.mark.parametrize("nights", [7, 12, 40])
@pytest.mark.parametrize("seed", range(4))
def test_on_a_busy_machine_a_kernel_is_held_to_the_stock_beside_it(seed, nights):
    times = busy_times(seed, nights)
    assert not any(variant == "kernel" for _, variant, *_ in listed(history(times).assign(backend="cpu")))
    times[-1, 0] *= 6.4
    changes = find_changes(history(times).assign(backend="cpu")).query("variant == 'kernel'")
    assert changes[["case", "direction", "against"]].values.tolist() == [["c0", "worse", "stock"]]
    assert changes["ratio"].iloc[0] == pytest.approx(6.4, rel=0.25)
    assert "against the stock timed beside it" in change_wording.changes_table(changes)[1][0][2]


@pytest.mark.parametrize("seed", range(3))
def test_samples_that_are_widely_spread_do_not_hide_a_slowdown_beside_stock(seed):
    rng = np.random.default_rng(seed)
    samples = busy_times(seed, 12)[..., None] * rng.lognormal(0, rng.uniform(0.02, 0.5, (12, 6, 1)), (12, 6, 15))
    samples[-1, 0] *= 6.4
    frame = history(np.median(samples, axis=-1)).assign(backend="cpu", time_samples=list(samples.reshape(-1, 15)))
    assert [change for change in listed(frame) if change[1] == "kernel"] == [("c0", "kernel", "time", "worse", 11)]


def test_a_stock_that_became_faster_does_not_make_its_kernel_worse():
    times = busy_times(0, 60)
    times[30:, 1] /= 4
    assert listed(history(times)) == [("c0", "stock", "time", "better", 30)]


def test_a_slowdown_that_looks_like_the_machines_usual_stalls_is_found_beside_stock(times):
    times[[5, 12, 20, 27, 33], :2] *= 6
    times[39, 0] *= 6.4
    assert listed(history(times)) == [("c0", "kernel", "time", "worse", 39)]


def test_a_series_that_is_too_noisy_to_judge_is_named_with_the_reason(times):
    times[:, 0] *= np.random.default_rng(0).lognormal(0, 0.8, len(times))
    times[-1, 0] = 2.5 * np.median(times[:, 0])
    words = summary(history(times))
    assert words.startswith("No changes in what could be judged. Too noisy to judge the time of 1 series: ")
    assert "card se c0 kernel (last run +1" in words
    assert "would show" in words


def test_a_last_night_at_a_second_speed_is_named(times):
    times[[5, 12, 20, 27, 39], 0] *= 1.3
    assert listed(history(times)) == []
    assert "card se c0 kernel (last run +3" in summary(history(times))
    assert "a second speed" in summary(history(times))


@pytest.mark.parametrize(("factor", "new_noise"), [(0.5, 0.1), (0.8, 0.05), (0.5, 0.03)])
def test_a_kernel_that_became_faster_and_noisier_is_not_worse_but_can_still_be(factor, new_noise):
    rng = np.random.default_rng(6)
    times = noisy(rng, 60, 4, slow_fraction=0)
    times[40:, 0] *= factor * rng.lognormal(0, new_noise, 20)
    for end in range(41, 61):
        directions = {change[3] for change in listed(history(times[:end])) if change[:2] == ("c0", "kernel")}
        assert directions == {"better"}, f"after {end} nights"
    times[-1, 0] *= 2
    assert ("c0", "kernel", "time", "worse", 59) in listed(history(times))


def test_too_little_history_counts_only_the_series_of_this_run(times, tmp_path):
    frame = history(times[:8, :4]).assign(run_complete=True, selection="all", seed=0)
    frame.loc[frame["run_id"] == run_of(2), ["probe", "selection"]] = "tried_once", "other"
    frame.loc[frame["run_id"] == run_of(3), "seed"] = 1
    assert summary(frame) == "No changes."
    save(tmp_path, frame)
    assert change_wording.changes_summary(review.Review.of(tmp_path).changes) == "No changes."
    assert review.Review.of(tmp_path, run_of(2)).changes.attrs["too_little_history"] == 4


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
