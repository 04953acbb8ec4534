"""Runs that are cut short. `benchmarks/kills.py` does this thirty times."""

import errno
import signal
import uuid
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.probe_files import probe_file
from support.processes import MARK, kill_one, marked, start_run, write_at_once

from flows.common.stopping import stop_signals
from tt_sceneseg.harness import evidence
from tt_sceneseg.results import load
from tt_sceneseg.system import files


@pytest.mark.long
def test_killed_runs_lose_nothing_and_the_next_ones_work_side_by_side(api, tmp_path, monkeypatch):
    assert kill_one(tmp_path, signal.SIGKILL, lines=4, delay=0.1) >= 1  # with a server of its own to clean up
    monkeypatch.setenv("PREFECT_API_URL", api)
    assert kill_one(tmp_path, signal.SIGTERM, lines=5, delay=0) >= 2
    write_at_once(tmp_path, 2)
    assert load(tmp_path).groupby("run_id")["run_complete"].all().tolist() == [False, False, True, True]


def test_a_stop_that_was_swallowed_is_raised_again(request):
    request.addfinalizer(partial(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM)))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with stop_signals() as stop_if_asked:
        stop_if_asked()
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            stop_if_asked()


def test_a_full_disk_leaves_the_finished_cases_readable(night, tmp_path, monkeypatch):
    mark, write = uuid.uuid4().hex, pq.write_table

    def fill_up(table, path, **options):
        if "status" in table.column_names and table["status"].to_pylist().count("passed") > 4:
            path.write_bytes(b"PAR1, and then")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(table, path, **options)

    monkeypatch.setenv(MARK, mark)
    monkeypatch.setattr(pq, "write_table", fill_up)
    with pytest.raises(OSError, match="No space left"):
        night("se", smallest=True)
    rows = pd.read_parquet(tmp_path / "results" / "cases")
    assert list(rows["status"]) == ["passed"] * 4 + ["not_run"] * 4 and not rows["run_complete"].any()
    assert not marked(mark) and not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize("fit", ["the write fails", "it would fill the disk"])
def test_a_failure_is_kept_when_its_evidence_does_not_fit(night, tmp_path, monkeypatch, fit):
    def no_space(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    if fit == "the write fails":
        monkeypatch.setattr(np, "savez", no_space)
    else:
        monkeypatch.setattr(evidence, "ROOM_FOR_ROWS", 2**62)
    probe = probe_file(tmp_path / "p.py", "class Wrong(Double):\n    def kernel(self, backend): return abs")
    with pytest.warns(UserWarning, match="evidence of p Wrong-kernel was not kept"):
        status, rows, _ = night(probe)
    assert status == 1 and rows.loc["Wrong", "kernel"]["failed_check"] == "accuracy" and rows["evidence"].isna().all()


@pytest.fixture
def own_home(context, tmp_path, monkeypatch):
    (tmp_path / "home" / "prefect").mkdir(parents=True)
    (tmp_path / "home" / "weights").symlink_to(files.home() / "weights")
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def assert_whole_with_one_warning(run, output, results, cause):
    warnings = [line for line in output.splitlines() if line.startswith("warning:")]
    assert run.returncode == 0 and len(warnings) == 1 and cause in warnings[0] and "Traceback" not in output, output
    assert set(load(results)["status"]) == {"passed"} and "PASSED" in (results / "report.html").read_text()


@pytest.mark.long
def test_the_night_outlives_its_prefect_server(own_home, tmp_path):
    mark = uuid.uuid4().hex
    run = start_run("--probe", "se", "--smallest", "--results", tmp_path, mark=mark)
    output = run.stdout.readline()
    for process in marked(mark):
        if process.cmdline()[1:3] == ["-m", "uvicorn"]:
            process.kill()
    output += run.stdout.read()
    run.wait()
    assert_whole_with_one_warning(run, output, tmp_path, "Prefect server has stopped answering")


def test_the_night_needs_no_prefect_database(own_home, tmp_path):
    (own_home / "prefect" / "prefect.db").write_bytes(b"not a database" * 999)
    run = start_run("--probe", probe_file(tmp_path / "p.py"), "--results", tmp_path)
    assert_whole_with_one_warning(run, run.communicate()[0], tmp_path, "prefect.db is damaged")


def test_the_night_needs_no_state_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "file" / "home"))  # which not even root can make
    run = start_run("--probe", probe_file(tmp_path / "p.py"), "--results", tmp_path)
    assert_whole_with_one_warning(run, run.communicate()[0], tmp_path, "cannot be written")
