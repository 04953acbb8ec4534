"""Two sides' rows in, verdicts and an exit status out."""

import itertools
import re

import junitparser
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tt_sceneseg.results.analysis import comparison
from tt_sceneseg.results.render import comparison_wording, junit, markdown
from tt_sceneseg.results.store import schema
from tt_sceneseg.results.store.rows import Status

THRESHOLD = 0.03
STATUSES = [status.value for status in Status]
PASSED_ROW = dict.fromkeys(schema.CASES.names) | {
    "probe": "p",
    "variant": "kernel",
    "status": "passed",
    "backend": "card",
    "time_unit": "ns",
    "max_abs_err": 1e-4,
    "output_hash": "a",
    "macs": 5,
    "floor_ns": 1,
}


def side(**by_case):
    """Make a side's rows, each from the columns in which it differs from PASSED_ROW. None leaves the row out."""
    rows = [PASSED_ROW | {"case": case} | columns for case, columns in by_case.items() if columns is not None]
    return comparison.by_key(rows)


def verdicts(differences):
    return {difference.key[1]: difference.verdict for difference in differences}


def compared(*turns):
    return comparison.Comparison("a", "b", comparison.of_turns(turns, THRESHOLD), THRESHOLD, len(turns))


def timed(*pairs):
    return compared(*((side(a={"time": before}), side(a={"time": after})) for before, after in pairs))


@pytest.mark.parametrize(
    ("base", "head", "verdict", "exit_status"),
    [
        ({}, {}, "same", 0),
        ({}, {"status": "hung"}, "worse", 1),
        ({"status": "failed"}, {}, "better", 0),
        ({"status": "unsupported"}, {"status": "failed"}, "worse", 1),
        ({"status": "failed"}, {"status": "failed"}, "wrong", 1),
        ({"status": "hung"}, {"status": "hung"}, "cannot tell", 3),
        ({}, {"status": "not_run"}, "cannot tell", 3),
        ({"status": "not_run"}, {}, "cannot tell", 3),
        ({"check_races": True}, {}, "worse", 1),
        ({}, {"check_races": True}, "same", 0),
        ({}, {"max_abs_err": 2e-4}, "worse", 1),
        ({}, {"max_abs_err": float("nan")}, "worse", 1),
        ({}, {"max_abs_err": 2e-4, "output_hash": "b", "seed": 1}, "same", 0),
        ({"weights_hash": "w"}, {"max_abs_err": 2e-4, "weights_hash": "other"}, "same", 0),
        ({"weights_hash": "w", "channel_order": "bgr"}, {"max_abs_err": 2e-4}, "worse", 1),
        ({}, {"output_hash": "b", "weights_hash": "w"}, "changed", 0),
        ({}, {"output_hash": "b"}, "changed", 0),
        ({}, {"macs": 6}, "worse", 1),
        ({"vector_cycles": 5}, {"vector_cycles": 10}, "worse", 1),
        ({"transfers": 5}, {"transfers": 6}, "worse", 1),
        ({}, {"vector_cycles": 10, "transfers": 6}, "same", 0),
        ({"floor_ns": None, "dram_bytes": 1}, {"dram_bytes": 2}, "same", 0),
        ({"time": 1}, {"time": 9}, "cannot tell", 3),
        ({"time": 1}, {"time": 1}, "cannot tell", 3),
        ({"time": 1}, {}, "cannot tell", 3),
        ({}, {"time": 1}, "same", 0),
        ({"time": 1, "time_source": "device"}, {"time": 1, "time_source": "host"}, "cannot tell", 3),
        ({"time": 1, "schema_version": 2}, {"schema_version": 3, "backend": "cpu"}, "same", 0),
        ({"time": 1, "schema_version": 3}, {"schema_version": 3, "backend": "cpu"}, "cannot tell", 3),
        ({"time": 100, "time_unit": "sim_clocks"}, {"time": 105}, "worse", 1),
        ({"time": 100, "time_unit": "sim_clocks"}, {"time": 101}, "same", 0),
    ],
)
def test_the_first_turn(base, head, verdict, exit_status):
    result = compared((side(a=base), side(a=head)))
    assert (verdicts(result.differences), result.exit_status) == ({"a": verdict}, exit_status)


@pytest.mark.parametrize(("head", "phrase"), [({"attempts": 2}, "flaky"), ({"seed": 1}, "other inputs")])
def test_a_row_that_passes_says_what_is_in_doubt(head, phrase):
    (difference,) = compared((side(a={}), side(a=head))).differences
    assert comparison_wording.cells(difference)[0].startswith(phrase)


def test_a_removed_case_is_worse_and_a_new_one_must_pass():
    result = compared((side(gone={}), side(new={}, wrong={"status": "failed"})))
    assert verdicts(result.differences) == {"gone": "worse", "new": "only in head", "wrong": "worse"}


def test_a_fix_passes_though_the_broken_base_held_its_larger_cases_back():
    base = side(small={"status": "failed"}, large={"status": "not_run"})
    assert compared((base, side(small={}, large={}))).exit_status == 0


@pytest.mark.parametrize("backend", ["card", "sim", "cpu"])
def test_no_pair_of_statuses_passes_a_head_that_did_not(backend):
    for before, after in itertools.product([None, *STATUSES], repeat=2):
        base, head = (side(other={}, a=status and {"status": status, "backend": backend}) for status in (before, after))
        exit_status = compared((base, head)).exit_status
        if after == "failed":
            assert exit_status == 1
        elif after == "passed":
            assert exit_status == (3 if before == "not_run" else 0)
        elif before or after:
            assert exit_status in (1, 3), (before, after)


OUTCOMES = st.none() | st.fixed_dictionaries(
    {},
    optional={
        "status": st.sampled_from(STATUSES),
        "max_abs_err": st.sampled_from([1e-5, 1e-3, float("nan")]),
        "macs": st.sampled_from([4, 6]),
        "check_races": st.just(True),
        "time": st.sampled_from([100, 2600]),
        "time_source": st.just("host"),
        "board_id": st.just("another"),
    },
)


@settings(max_examples=1000)
@given(pairs=st.lists(st.tuples(OUTCOMES, OUTCOMES), min_size=1, max_size=2), turns=st.integers(0, 4))
def test_exit_0_only_if_every_row_of_head_was_measured_and_none_is_worse(pairs, turns):
    base = side(**{str(index): before for index, (before, _) in enumerate(pairs)})
    head = side(**{str(index): after for index, (_, after) in enumerate(pairs)})
    if turns:
        differences = comparison.of_turns([(base, head)] * turns, THRESHOLD)
    else:
        differences = comparison.of_runs(base, head, THRESHOLD)
    if comparison.Comparison("a", "b", differences, THRESHOLD, turns).exit_status:
        return
    assert head and base.keys() <= head.keys()
    assert {row["status"] for row in head.values()} == {"passed"}
    for key, before in base.items():
        after = head[key]
        assert np.isnan(before["max_abs_err"]) or after["max_abs_err"] <= before["max_abs_err"]
        if before["status"] == "passed":
            assert after["macs"] <= before["macs"]
            assert after["check_races"] or not before["check_races"]
        if before["time"]:
            assert after["time"] and after["time"] <= before["time"]
            assert (after["time_source"], after["board_id"]) == (before["time_source"], before["board_id"])
            assert turns not in (1, 2)


def test_a_hang_in_a_later_turn_counts():
    first = (side(a={"time": 1}), side(a={"time": 1}))
    result = compared(first, first, first, (side(a={"time": 1}), side(a={"status": "hung", "reason": "no answer"})))
    assert (result.verdict, result.differences[0].objection) == ("WORSE: 1 worse", (1, "hung: no answer"))


def test_a_wrong_output_in_a_later_turn_takes_the_speed_up_away():
    first = (side(a={"time": 2}), side(a={"time": 1}))
    wrong = side(a={"status": "failed", "failed_check": "timed_output", "reason": "the output's bits changed"})
    result = compared(first, first, first, (side(a={"time": 2}), wrong))
    assert (result.verdict, result.differences[0].time) == ("WORSE: 1 worse", None)


@pytest.mark.parametrize(
    ("ratio", "noise", "verdict"),
    [(1, 0.002, "same"), (1.5, 0.05, "worse"), (0.7, 0.05, "better"), (1.04, 0.1, "cannot tell")],
)
def test_a_drift_falls_on_both_sides(ratio, noise, verdict):
    drift = 1.2 ** np.arange(6)[:, None]
    (difference,) = timed(*drift * [1, ratio] * np.random.default_rng(0).lognormal(0, noise, (6, 2))).differences
    assert difference.verdict == verdict
    assert difference.time.low < ratio < difference.time.high


@pytest.mark.parametrize(("ratio", "turns", "least", "most"), [(1, 10, 0.94, 1), (1.5, 10, 0, 0.01), (26, 3, 0, 0)])
def test_how_often_noisy_times_pass(ratio, turns, least, most):
    all_times = np.random.default_rng(0).lognormal(0, 0.1, (300, turns, 2)) * [1, ratio]
    passing = np.mean([timed(*times).exit_status == 0 for times in all_times])
    assert least <= passing <= most


def test_a_wide_interval_that_leans_slower_does_not_pass():
    result = timed((1, 1.2), (1, 3), (1, 2))
    assert result.differences[0].time.low < 1
    assert (result.verdict, result.exit_status) == ("NOT ALL MEASURED: 1 cannot tell", 3)


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "same"), (1.5, "worse")])
def test_a_core_that_is_often_at_half_speed_hides_nothing_on_cpu(ratio, verdict):
    rng = np.random.default_rng(0)

    def turn(time):
        is_slowed = rng.random(200) < rng.uniform(0.1, 0.9)
        samples = time * np.where(is_slowed, 2, 1) * rng.uniform(1, 1.1, 200)
        return side(a={"backend": "cpu", "time": np.median(samples), "time_samples": list(samples)})

    assert verdicts(compared(*((turn(1), turn(ratio)) for _ in range(3))).differences) == {"a": verdict}


def test_stored_runs_allow_for_what_the_stock_ops_did_and_for_another_board():
    def run(kernel, stock, **columns):
        return side(a={"time": kernel, **columns}, b={"time": stock, "variant": "stock", **columns})

    def against_the_first(head):
        return verdicts(comparison.of_runs(run(10, 10), head, THRESHOLD))

    assert against_the_first(run(13, 10))["a"] == "worse"
    assert set(against_the_first(run(13, 13)).values()) == {"cannot tell"}
    assert against_the_first(run(13, 10, board_id="other"))["a"] == "cannot tell"


@given(st.lists(st.tuples(st.floats(10, 1e10), st.floats(0.1, 30)), min_size=1, max_size=5))
def test_the_two_times_give_the_percentage_beside_them(turns):
    (difference,) = timed(*((before, before * ratio) for before, ratio in turns)).differences
    (phrase,) = comparison_wording.cells(difference)
    before, after, percent = map(float, re.findall(r"-?[\d.]+", phrase.replace(",", ""))[:3])
    assert 100 * (after / before - 1) == pytest.approx(percent, abs=0.051)
    assert after / before == pytest.approx(difference.time.middle, rel=2e-4)


def test_the_summary_has_the_answer_first_and_keeps_a_long_name_whole():
    name = "long" * 25
    base = side(**{name: {"check_races": True, "dram_bytes": 1000}})
    head = side(**{name: {"dram_bytes": 2000}})
    answer = "base → head: no longer checked: races, DRAM bytes 1,000 → 2,000"
    assert f"- **worse** p {name} kernel; {answer}" in markdown.of_comparison(compared((base, head))).splitlines()


def test_junit_has_an_error_for_what_was_not_measured_and_a_failure_for_what_is_gone():
    result = compared((side(gone={}, untimed={"time": 1}, fine={}), side(untimed={}, fine={})))
    kinds = {test.key[1]: test.kind for test in junit.of_comparison(result)}
    assert kinds == {"gone": junitparser.Failure, "untimed": junitparser.Error, "fine": None}


def test_the_exports_stay_short_and_keep_names_as_text(tmp_path):
    name = "<b>\x1b[x](y)|@all ```"
    bad = {"status": "failed", "reason": "why " * 9999, "reproduce": f"run '{name}'"}
    cases = [f"{name}{index}" for index in range(900)]
    result = compared((side(**{case: {} for case in cases}), side(**dict.fromkeys(cases, bad))))
    text = markdown.of_comparison(result)
    prose = "".join(text.split("````")[::2])
    assert len(text) < 10_000
    assert "And 880 more" in text
    assert not set("<>[@\x1b`") & set(prose)
    junit.write(tmp_path / "out.xml", junit.of_comparison(result))
    assert junitparser.JUnitXml.fromfile(str(tmp_path / "out.xml")).failures == 900
    assert result.exit_status == 1
