import junitparser
import numpy as np
import pytest

from tt_sceneseg.results.analysis import comparison
from tt_sceneseg.results.render import junit, markdown
from tt_sceneseg.results.store import schema


def side(**by_case):
    usual = dict.fromkeys(schema.CASES.names) | {"probe": "p", "variant": "kernel", "status": "passed"}
    usual |= {"backend": "card", "time_unit": "ns", "max_abs_err": 1e-4, "output_hash": "a", "macs": 5, "floor_ns": 1}
    return comparison.by_key([usual | {"case": case} | row for case, row in by_case.items()])


def verdicts(differences):
    return {each.key[1]: each.verdict for each in differences}


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        ({}, {}, "same"),
        ({}, {"status": "hung"}, "worse"),
        ({"status": "failed"}, {}, "better"),
        ({"status": "unsupported"}, {"status": "failed"}, "worse"),
        ({}, {"status": "not_run"}, "cannot tell"),
        ({}, {"max_abs_err": 2e-4}, "worse"),
        ({}, {"max_abs_err": float("nan")}, "worse"),
        ({}, {"max_abs_err": 2e-4, "output_hash": "b", "seed": 1}, "same"),
        ({}, {"output_hash": "b"}, "changed"),
        ({}, {"macs": 6}, "worse"),
        ({"floor_ns": None, "dram_bytes": 1}, {"dram_bytes": 2}, "same"),
        ({"time": 1}, {"time": 9}, "cannot tell"),
        ({"time": 100, "time_unit": "sim_clocks"}, {"time": 105}, "worse"),
        ({"time": 100, "time_unit": "sim_clocks"}, {"time": 101}, "same"),
    ],
)
def test_the_first_turn(base, head, verdict):
    assert verdicts(comparison.of_turns([(side(a=base), side(a=head))], 0.03)) == {"a": verdict}


def test_cases_of_one_side_are_listed_and_a_new_one_must_pass():
    found = comparison.of_turns([(side(gone={}), side(new={}, wrong={"status": "failed"}))], 0.03)
    assert verdicts(found) == {"gone": "only in base", "new": "only in head", "wrong": "worse"}


@pytest.mark.parametrize(
    ("ratio", "noise", "verdict"),
    [(1, 0.002, "same"), (1.5, 0.05, "worse"), (0.7, 0.05, "better"), (1.04, 0.1, "cannot tell")],
)
def test_a_drift_falls_on_both_sides(ratio, noise, verdict):
    times = 1.2 ** np.arange(6)[:, None] * [1, ratio] * np.random.default_rng(0).lognormal(0, noise, (6, 2))
    (found,) = comparison.of_turns([(side(a={"time": a}), side(a={"time": b})) for a, b in times], 0.03)
    assert found.verdict == verdict and found.time.low < ratio < found.time.high


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "same"), (1.5, "worse")])
def test_a_core_that_is_often_at_half_speed_hides_nothing_on_cpu(ratio, verdict):
    rng = np.random.default_rng(0)

    def turn(time):
        samples = time * np.where(rng.random(200) < rng.uniform(0.1, 0.9), 2, 1) * rng.uniform(1, 1.1, 200)
        return side(a={"backend": "cpu", "time": np.median(samples), "time_samples": list(samples)})

    assert verdicts(comparison.of_turns([(turn(1), turn(ratio)) for _ in range(3)], 0.03)) == {"a": verdict}


def test_stored_runs_allow_for_what_the_stock_ops_did_and_for_another_board():
    def run(kernel, stock, **more):
        return side(a={"time": kernel, **more}, b={"time": stock, "variant": "stock", **more})

    assert verdicts(comparison.of_runs(run(10, 10), run(13, 10), 0.03))["a"] == "worse"
    assert set(verdicts(comparison.of_runs(run(10, 10), run(13, 13), 0.03)).values()) == {"cannot tell"}
    assert verdicts(comparison.of_runs(run(10, 10), run(13, 10, board_id="other"), 0.03))["a"] == "cannot tell"


def test_the_exports_stay_short_and_keep_names_as_text(tmp_path):
    name = "<b>\x1b[x](y)|@all ```"
    bad = {"status": "failed", "reason": "why " * 9999, "reproduce": f"run '{name}'"}
    names = [f"{name}{index}" for index in range(900)]
    turn = side(**{each: {} for each in names}), side(**dict.fromkeys(names, bad))
    found = comparison.Comparison("a", "b", comparison.of_turns([turn], 0.03), 0.03, 1)
    text = markdown.of_comparison(found)
    prose = "".join(text.split("````")[::2])
    assert len(text) < 10_000 and "And 880 more" in text and not set("<>[@\x1b`") & set(prose)
    junit.write(tmp_path / "out.xml", junit.of_comparison(found))
    assert junitparser.JUnitXml.fromfile(str(tmp_path / "out.xml")).failures == 900 and found.exit_status == 1
