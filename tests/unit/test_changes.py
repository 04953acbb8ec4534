import numpy as np
import pandas as pd
import pytest
from support.histories import history, noisy

from tt_sceneseg.results import find_changes, review, store
from tt_sceneseg.results.changes import MACHINE


@pytest.fixture
def times():
    return noisy(np.random.default_rng(1), 40, slow_share=0)


def listed(frame):
    changes = find_changes(frame)
    return [(r.case, r.variant, r.metric, r.direction, int(r.first_run[5:])) for r in changes.itertuples()]


def from_night(frame, night, case="c0"):
    return (frame["run_id"] >= f"night{night:05d}") & (frame["case"] == case) & (frame["variant"] == "kernel")


def save(root, frame):
    store.create(root)
    for run_id, rows in frame.groupby("run_id"):
        store.save(root, "cases", run_id, rows.to_dict("records"))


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
    assert change["after"] / change["before"] == pytest.approx(1.1, abs=0.03)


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
    frame = history(times).assign(output_hash="aa", max_abs_err=1e-4, seed=0)
    frame.loc[from_night(frame, 30), ["output_hash", "max_abs_err", "seed"]] = "bb", 3e-4, 7
    frame.loc[from_night(frame, 35, "c1"), "status"] = "failed"
    frame.loc[from_night(frame, 39, "c2"), ["status", "time"]] = "not_run", np.nan
    assert listed(frame) == [
        ("c1", "kernel", "status", "worse", 35),
        ("c0", "kernel", "error", "worse", 30),
        ("c0", "kernel", "output", "changed", 30),
    ]
    assert find_changes(frame)["differed"].iloc[-1] == "seed 0 → 7"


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
    assert find_changes(store.load(tmp_path)).empty
