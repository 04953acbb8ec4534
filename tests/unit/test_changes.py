import numpy as np
import pandas as pd
import pytest
from support.histories import history, noisy

from tt_sceneseg.results import find_changes
from tt_sceneseg.results.analysis import review
from tt_sceneseg.results.analysis.changes import MACHINE
from tt_sceneseg.results.render import change_wording
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store import tables


@pytest.fixture
def times():
    return noisy(np.random.default_rng(1), 40, slow_share=0)


def listed(frame):
    changes = find_changes(frame)
    return [(r.case, r.variant, r.metric, r.direction, int(r.first_run[5:])) for r in changes.itertuples()]


def from_night(frame, night, case="c0"):
    return (frame["run_id"] >= f"night{night:05d}") & (frame["case"] == case) & (frame["variant"] == "kernel")


def save(root, frame):
    tables.create(root)
    for run_id, rows in frame.groupby("run_id"):
        tables.save(root, "cases", run_id, rows.to_dict("records"))


@pytest.mark.parametrize("night", [39, 38, 30, 8])
def test_a_step_is_listed_with_its_first_run_and_what_differed(times, night):
    times[night:, 2] *= 1.1
    frame = history(times).assign(ttnn_version="0.76.0")
    frame["git_commit"] = np.where(frame["run_id"] >= f"night{night:05d}", "b" * 40, "a" * 40)
    assert listed(frame) == [("c1", "kernel", "time", "worse", night)]
    change = find_changes(frame).iloc[0]
    assert (
        change["last_run_before"] == f"night{night - 1:05d}" and change["differed"] == "commit aaaaaaaaaa → bbbbbbbbbb"
    )
    assert change["ratio"] == pytest.approx(1.1, abs=0.03)


@pytest.mark.parametrize("nights", [slice(20, 21), slice(20, 22), slice(20, 30), slice(37, 39), slice(38, 39)])
def test_a_step_that_was_undone_is_not_listed(times, nights):
    times[nights, 2] *= 1.2
    assert listed(history(times)) == []


@pytest.mark.parametrize("night", [39, 20])
def test_a_slow_machine_is_reported_once_and_hides_no_step(times, night):
    times[night:] *= 1.2
    assert listed(history(times)) == [(MACHINE, MACHINE, "time", "worse", night)]
    times[39, 0] *= 1.1
    assert ("c0", "kernel", "time", "worse", 39) in listed(history(times))


def test_all_kernels_slower_with_stock_unchanged_is_not_the_machine(times):
    times[39, ::2] *= 1.2
    assert sorted(listed(history(times))) == [(f"c{i}", "kernel", "time", "worse", 39) for i in range(8)]


def test_one_pair_is_enough_to_tell_a_slow_machine(times):
    times[39] *= 1.3
    assert listed(history(times[:, :2])) == [(MACHINE, MACHINE, "time", "worse", 39)]


def test_machines_are_never_compared_and_a_short_history_says_so(times):
    times[37:] *= 2
    frame = history(times)
    frame.loc[frame["run_id"] >= "night00037", "host"] = "other"
    changes = find_changes(frame)
    assert changes.empty and changes.attrs == {"too_little_history": 16, "series": 32}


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
    from typer.testing import CliRunner

    from flows.cli import app

    def command(*words):
        result = CliRunner().invoke(app, [*words, "--results", str(tmp_path)])
        return result.exit_code, result.output

    times[20:, 2] *= 1.2
    times[39, 4] *= 1.5
    frame = history(times)
    save(tmp_path, frame[~from_night(frame, 30)])
    assert "3 worse" in command("changes")[1]
    assert command("exclude", "night00039")[0] == 0 and "2 worse" in command("changes")[1]
    assert command("accept", "--case", "c1")[0] == 0 and command("accept", "night00030")[0] == 0
    assert "No changes" in command("changes")[1]
    assert command("exclude", "night00039", "--undo")[0] == 0 and "se c2 kernel" in command("changes")[1]
    assert [command(*words)[0] for words in (["exclude", "nonight"], ["accept"], ["accept", "--case", "c7"])] == [
        2,
        2,
        2,
    ]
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
    assert [(r.direction, int(r.first_run[5:]), r.before, r.after) for r in changes.itertuples()] == wanted
    assert set(changes["metric"]) <= {"work"} and set(changes["count"]) <= {count}


def test_accepted_work_is_the_baseline_and_a_wrong_kernels_is_not(tmp_path):
    frame = history(np.ones((4, 1))).assign(macs=[5, 6, 1, 6], status=["passed", "passed", "failed", "passed"])
    save(tmp_path, frame)
    assert list(review.accept(tmp_path, metric="work")["first_run"]) == ["night00001"]
    assert find_changes(tables.load(tmp_path)).empty


@pytest.mark.parametrize("nights", [5, 20, 70])
def test_a_speed_up_that_lasted_is_the_baseline(nights):
    times = noisy(np.random.default_rng(2), 10 + nights + 3, slow_share=0)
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
    times = noisy(np.random.default_rng(3), 200, slow_share=0) * rate ** np.arange(200)[:, None]
    assert {case for case, *_ in listed(history(times))} == {MACHINE}


def test_a_drift_of_the_kernels_alone_is_theirs():
    times = noisy(np.random.default_rng(3), 200, slow_share=0)
    times[:, ::2] *= 1.001 ** np.arange(200)[:, None]
    assert {(case, variant) for case, variant, *_ in listed(history(times))} == {(f"c{i}", "kernel") for i in range(8)}


def test_a_second_speed_is_a_change_only_when_it_stays():
    rng = np.random.default_rng(4)
    times = noisy(rng, 70, 4, slow_share=0)
    times[:, 0] *= np.where((rng.random(70) < 0.2) | (np.arange(70) >= 63), 1.3, 1)
    assert not any(found[0] == "c0" for end in range(40, 64) for found in listed(history(times[:end])))
    assert [found[:4] for found in listed(history(times))] == [("c0", "kernel", "time", "worse")]


def test_a_series_that_turns_noisy_raises_no_alarm_and_still_shows_a_large_step():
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


def test_the_times_shown_are_measured_and_the_machines_share_stands_apart(times):
    times[39] *= 0.8
    times[39, 2] *= 1.5
    changes = find_changes(history(times)).query("case == 'c1'")
    assert changes[["before", "after"]].values.tolist() == [list(times[38:, 2])]
    assert changes[["ratio", "machine_ratio"]].values[0] == pytest.approx([1.5, 0.8], rel=0.03)
    assert "the machine's -20%" in change_wording.changes_table(changes)[1][0][2]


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
    assert find_changes(frame).empty and list(find_changes(frame[:2], "night00001")["direction"]) == ["better"]
    assert list(find_changes(frame.assign(**aside))["direction"]) == ["worse"]  # with no other history


def test_one_verdict_about_this_run_that_counts_a_kernel_once(tmp_path):
    frame = history(np.ones((3, 4))).assign(macs=1, max_abs_err=1e-5, run_complete=True, selection="all")
    frame.loc[from_night(frame, 1, "c1"), "macs"] = 2
    frame.loc[from_night(frame, 2), ["macs", "max_abs_err"]] = 2, 1e-4
    frame.loc[frame["run_id"] == "night00002", "selection"] = "c0 only"
    save(tmp_path, frame[:-2].assign(fail_on_regression=True))
    found = review.Review.of(tmp_path)
    assert (found.verdict, found.exit_status) == ("FAILED: 2 passed; 1 worse than before", 1)
    assert len(found.changes) == 2 and change_wording.changes_summary(found.changes).startswith("Changes: 1 worse.")
    assert f"<h1>{found.verdict}</h1>" in write_report(found, tmp_path / "report.html").read_text()


def test_a_kernel_that_is_worse_on_two_boards_counts_once(tmp_path):
    frame = history(np.ones((3, 2))).assign(macs=1, run_complete=True, selection="all")
    frame.loc[from_night(frame, 2), "macs"] = 2
    save(tmp_path, pd.concat([frame.assign(board_id=board) for board in ("serial-1", "serial-2")]))
    found = review.Review.of(tmp_path)
    assert (len(found.changes), found.worse) == (2, 1)
    assert change_wording.changes_summary(found.changes).startswith("Changes: 1 worse.")
