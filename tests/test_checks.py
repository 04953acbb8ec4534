"""The checks pass what is right and catch what is wrong."""

import numpy as np
import pytest

from tt_sceneseg.harness import compare, judge
from tt_sceneseg.harness.measure import Measurement
from tt_sceneseg.probes.case import Promise
from tt_sceneseg.selftest.runner import selftest


def test_a_night_of_the_two_kernels_passes_and_explains_its_numbers(night):
    status, rows, attempts = night("se", "stem", case=["c1152_s48", "32x64"])
    assert status == 0 and len(rows) == 12 and rows["run_complete"].all()
    explained = [
        "kernel_hash",
        "weights_hash",
        "seed",
        "torch_version",
        "host",
        "arch",
        "pcc",
        "rms_err",
        "output_hash",
    ]
    assert rows[[*explained, "check_trace", "check_new_address", "check_edges", "speedup"]].notna().all(axis=None)
    assert rows[["check_padding", "check_programs", "check_faster", "programs", "firmware"]].isna().all(axis=None)
    assert set(rows["weights_source"]) == {"seeded"} and set(rows["time_unit"]) == {"ns"}
    kernel, stock = (rows.xs(name, level="variant") for name in ("kernel", "stock"))
    assert kernel["expected_rel_err"].between(1e-5, 1e-3).all() and (kernel["max_rel_err"] < 2e-5).all()
    assert list(kernel["time"]) == [np.median(samples) for samples in kernel["time_samples"]]
    assert np.allclose(kernel["speedup"], stock["time"] / kernel["time"]) and kernel["values_differing"].notna().all()
    assert set(attempts["outcome"]) == {"passed"} and set(rows["attempts"]) == {1}


@pytest.mark.usefixtures("context")
def test_selftest_catches_each_wrong_kernel_with_the_check_that_is_there_for_it():
    caught = {row[0]: row[1].split(", ") for row in selftest("cpu", 0, "seeded", print)}
    assert len(caught) >= 15 and not any("MISSED" in checks for checks in caught.values())
    for fault, check in {
        "stale address": "new_address",
        "stale output": "trace",
        "work outside the trace": "trace_new_data",
        "input overwritten": "inputs_unchanged",
        "one flipped bit now and then": "repeat",
        "NaN on a black input": "edges",
        "a leak": "memory",
        "broken baseline": "accuracy",
        "rewrite that does nothing": "structure",
        "wrong concat axis": "shape",
        "dropped tap": "accuracy",
    }.items():
        assert check in caught[fault], fault


def measured(error, passed=True):
    return Measurement(np.zeros(2), {"max_abs_err": error, "max_rel_err": error, "check_accuracy": passed})


def test_a_broken_baseline_sets_no_limit():
    promise, results = Promise(max_abs_err=1, times_stock=2), [measured(3e-4) for _ in range(3)]
    for result, stock in zip(results, [measured(2e-4), measured(1e-4), measured(5.0, passed=False)], strict=True):
        judge.against_stock(result, promise, stock)
    assert [result.columns.get("check_stock_ratio") for result in results] == [True, False, None]


@pytest.mark.parametrize(("backend", "status"), [("card", "failed"), ("sim", "failed"), ("cpu", "passed")])
def test_a_kernel_that_is_no_faster_fails_on_a_device(backend, status):
    result = measured(0)
    judge.add_times(result, Promise(faster=True), "kernel", {"stock": [5, 5, 9], "kernel": [5, 1, 5]}, backend)
    assert judge.verdict(result)["status"] == status and result.columns["speedup"] == 1


def test_an_error_is_placed():
    expected, output = np.zeros((2, 8 * 32, 32))
    output[[3, 64], 7] = 1, 2
    where = compare.locate(output, expected, output != 0, (8, 32))
    assert "row 64, channel 7, tile (2, 0)" in where and where.endswith("worst pixel (2, 0), all on the border")
