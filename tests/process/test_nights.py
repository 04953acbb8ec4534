"""Whole runs of right kernels, and the selftest's wrong ones."""

import numpy as np
import pandas as pd
import pytest
from support.probe_files import probe_file

from tt_sceneseg.results.store import tables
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
    assert rows[[*explained, "check_trace", "check_new_address", "check_edges"]].notna().all(axis=None)
    assert rows[["check_padding", "check_programs", "check_faster", "programs", "firmware"]].isna().all(axis=None)
    assert set(rows["weights_source"]) == {"seeded"} and set(rows["time_unit"]) == {"ns"}
    kernel = rows.xs("kernel", level="variant")
    assert kernel["expected_rel_err"].between(1e-5, 1e-3).all() and (kernel["max_rel_err"] < 2e-5).all()
    assert kernel["values_differing"].notna().all()
    assert set(attempts["outcome"]) == {"passed"} and set(rows["attempts"]) == {1}
    # On `cpu` these forms only emulate a device's rounding.
    assert rows[["time", "speedup"]].isna().all(axis=None) and "timing" not in set(attempts["step"])


COUNTS_ITS_REFERENCES = """
class One(Double):
    smallest = expensive = True
    shown_as = "block"

    def reference(self, x):
        with Path(__file__).with_name("references").open("a") as log:
            print(self.id, file=log)
        return super().reference(x)

class Two(One):
    pass
"""


def test_a_users_kernel_is_timed_beside_stock_and_each_reference_is_computed_once(night, tmp_path):
    status, rows, _ = night(probe_file(tmp_path / "p.py", COUNTS_ITS_REFERENCES))
    assert (tmp_path / "references").read_text().split() == ["One", "Two"]
    assert set(rows["shown_as"]) == {"block"}
    kernel = rows.xs("kernel", level="variant")
    stock = rows.xs("stock", level="variant")
    assert status == 0
    assert list(kernel["time"]) == [np.median(samples) for samples in kernel["time_samples"]]
    assert np.allclose(kernel["speedup"], stock["time"] / kernel["time"])


TIRES = """
class Tires(Double):
    @variant()
    def stock(self, backend):
        import torch

        calls = torch.zeros(())
        return lambda x: x * 2 + (calls.add_(1) > 150)
"""


def test_a_variant_that_is_wrong_while_it_is_timed_fails_alone_and_keeps_its_evidence(night, tmp_path):
    status, rows, attempts = night(probe_file(tmp_path / "p.py", TIRES))
    stock, kernel = rows.loc["Tires", "stock"], rows.loc["Tires", "kernel"]
    assert (status, stock["failed_check"], kernel["status"]) == (1, "timed_output", "passed")
    assert pd.isna(stock["time"]) and pd.isna(kernel["speedup"]) and kernel["time"] > 0
    assert list(rows["check_timed_output"]) == [False, True]
    evidence = np.load(tmp_path / "results" / stock["evidence"])
    assert np.allclose(evidence["output"], evidence["expected"] + 1)
    assert list(attempts.iloc[-1][["step", "variant", "outcome"]]) == ["timing", "stock", "wrong_result"]


@pytest.mark.usefixtures("context")
def test_selftest_catches_each_wrong_kernel_with_the_check_that_is_there_for_it():
    caught = {row[0]: row[1].split(", ") for row in selftest("cpu", 0, "seeded", print)[0][1]}
    assert len(caught) >= 15 and not any("MISSED" in checks for checks in caught.values())
    for fault, check in {
        "stale address": "new_address",
        "stale output": "trace",
        "work outside the trace": "trace_new_data",
        "input overwritten": "inputs_unchanged",
        "one flipped bit now and then": "repeat",
        "NaN on a black input": "edges",
        "wrong in a band of magnitudes": "edges",
        "an intermediate overflows": "edges",
        "integers added in float32": "edges",
        "NaN swallowed": "edges",
        "wrong while it is timed": "timed_output",
        "last tile unwritten": "finite",
        "a leak": "memory",
        "broken baseline": "accuracy",
        "rewrite that does nothing": "structure",
        "wrong concat axis": "shape",
        "dropped tap": "accuracy",
    }.items():
        assert check in caught[fault], fault


@pytest.mark.system
def test_a_regression_can_fail_the_run(night, tmp_path):
    probe = tmp_path / "mine.py"
    probe.write_text("from tt_sceneseg.probes import se\ncases = lambda context: [se.RandomSE(context, 32, 8)]\n")
    assert night(probe, fail_on_regression=True)[0] == 0
    rows = tables.load(tmp_path / "results").drop(columns=["accepted", "excluded"])
    earlier = rows.assign(run_id="earlier", started_at=rows["started_at"] - pd.Timedelta(days=1), max_abs_err=1e-9)
    tables.save(
        tmp_path / "results", "cases", "earlier", earlier.astype(object).where(earlier.notna(), None).to_dict("records")
    )
    status, rows, _ = night(probe, fail_on_regression=True)
    assert status == 1 and set(rows["status"]) == {"passed"}
