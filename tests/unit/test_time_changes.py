"""Changes of time: a series' own, the machine's, and those that noise could explain."""

import re

import numpy as np
import pytest
from support.changes import listed, summary
from support.histories import history, noisy, on_a_busy_machine, run_of, save

from tt_sceneseg.results import find_changes
from tt_sceneseg.results.analysis import review
from tt_sceneseg.results.analysis.metrics import MACHINE
from tt_sceneseg.results.render import change_wording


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


@pytest.mark.parametrize("nights", [5, 20, 70])
def test_a_speed_up_that_lasted_is_the_baseline(nights):
    times = noisy(np.random.default_rng(2), 10 + nights + 3, slow_fraction=0)
    times[10:-3, 0] /= 2
    for end in (-2, -1, None):
        assert listed(history(times[:end])) == [("c0", "kernel", "time", "worse", 10 + nights)]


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
