"""Runs that are cut short. `benchmarks/kills.py` does this thirty times."""

import errno
import signal
import uuid

import pandas as pd
import pyarrow.parquet as pq
import pytest
from common import MARK, marked
from kills import kill_one, write_at_once

from tt_sceneseg.results import load


def test_killed_runs_lose_nothing_and_the_next_ones_work_side_by_side(api, tmp_path, monkeypatch):
    assert kill_one(tmp_path, signal.SIGKILL, lines=3, delay=0.1) >= 1  # with a server of its own to clean up
    monkeypatch.setenv("PREFECT_API_URL", api)
    assert kill_one(tmp_path, signal.SIGTERM, lines=4, delay=0) >= 2
    write_at_once(tmp_path, 2)
    assert load(tmp_path).groupby("run_id")["run_complete"].all().tolist() == [False, False, True, True]


def test_a_full_disk_leaves_the_finished_cases_readable(night, tmp_path, monkeypatch):
    mark, write = uuid.uuid4().hex, pq.write_table

    def fill_up(table, path, **options):
        if "status" in table.column_names and table["status"].to_pylist().count("passed") > 4:
            path.write_bytes(b"PAR1, and then")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(table, path, **options)

    monkeypatch.setenv(MARK, mark)
    monkeypatch.setattr(pq, "write_table", fill_up)
    with pytest.raises(AssertionError, match="No space left"):
        night("se", smallest=True)
    rows = pd.read_parquet(tmp_path / "results" / "cases")
    assert list(rows["status"]) == ["passed"] * 4 + ["not_run"] * 4 and not rows["run_complete"].any()
    assert not marked(mark) and not list(tmp_path.rglob("*.tmp"))
