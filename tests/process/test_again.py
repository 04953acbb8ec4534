"""`--resume`, `--failed-in`, `check` and `list`."""

import pandas as pd
import pytest
from support.probe_files import probe_file
from typer.testing import CliRunner

from flows.cli import app
from flows.common import display
from tt_sceneseg.results import load
from tt_sceneseg.system.errors import InputError

THREE = """
class One(Double):
    def columns(self, trial): return {"tiles": 1}
class Two(Double):
    def kernel(self, backend): return abs
class Three(Double):
    pass
"""


def test_a_resumed_run_keeps_its_id_and_its_rows_and_refuses_other_code_or_inputs(night, tmp_path, monkeypatch):
    def interrupt(self, job, rows):
        if job.case == "Two":
            raise KeyboardInterrupt

    probe = probe_file(tmp_path / "p.py", THREE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(display.Progress, "advance", interrupt)
        night(probe, seed=5)
    before = load(tmp_path / "results").set_index(["case", "variant"])
    run_id = before["run_id"].iloc[0]
    source = probe.read_text()
    assert list(before["status"]) == ["passed"] * 3 + ["failed"] + ["not_run"] * 2

    with pytest.raises(InputError, match="its seed changed"):
        night(resume=run_id, seed=6)
    probe.write_text(source.replace("abs", "lambda x: x + x"))
    with pytest.raises(InputError, match="its code changed"):
        night(resume=run_id)
    probe.write_text(source)

    status, rows, attempts = night(resume=run_id)
    assert status == 1 and rows["run_complete"].all() and set(load(tmp_path / "results")["run_id"]) == {run_id}
    pd.testing.assert_frame_equal(rows.drop(columns="run_complete")[:4], before.drop(columns="run_complete")[:4])
    assert list(rows["status"][4:]) == ["passed"] * 2 and set(rows["seed"]) == {5}
    assert attempts.groupby("case").size().to_dict() == {"One": 5, "Two": 3, "Three": 3}


def test_failed_in_takes_the_failed_cases_on_the_same_inputs_and_nothing_vanishes(night, tmp_path):
    probe = probe_file(tmp_path / "p.py", THREE)
    first = night(probe, seed=5)[1]["run_id"].iloc[0]
    probe.write_text(probe.read_text().replace("abs", "lambda x: x + x"))
    status, rows, _ = night(failed_in=first, fail_on_regression=True)
    assert status == 0 and list(rows.index) == [("Two", "stock"), ("Two", "kernel")] and set(rows["seed"]) == {5}
    with pytest.raises(InputError, match="nothing failed"):
        night(failed_in=rows["run_id"].iloc[0])
    with pytest.raises(InputError, match="has no run"):
        night(failed_in="../../x")


@pytest.mark.usefixtures("context")
def test_check_and_list_leave_no_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(display, "SMALL_RUN", 4)
    flags = ["--probe", str(probe_file(tmp_path / "p.py", THREE)), "--weights", "seeded"]
    listed, checked = (CliRunner().invoke(app, [command, *flags]) for command in ("list", "check"))
    assert listed.exit_code == 0 and "p One stock, kernel smallest" in " ".join(listed.output.split())
    said = " ".join(checked.output.split())
    order = [
        said.index(text) for text in ("FAILED: 1 failed, 5 p", "p Two kernel: failed accuracy", "p 3 1 failed, 5 p")
    ]
    assert checked.exit_code == 1 and order == sorted(order) and "abs error" not in said
    assert not (tmp_path / "data").exists() and len(list(tmp_path.glob("tt-sceneseg-check-*/runs/*/*.npz"))) == 1
