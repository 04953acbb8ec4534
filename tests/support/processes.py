"""Whole runs as subprocesses, and killing them."""

import os
import re
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

COMMAND = [sys.executable, "-c", "from flows.cli import app; app()"]
MARK = "TT_SCENESEG_TEST_MARK"
FINISHED = re.compile(r"^\[\d+/\d+\] se (\S+):", re.MULTILINE)
RUN = ["--backend", "cpu", "--probe", "se", "--case", "c*"]


def start_run(*arguments: object, mark: str = "") -> subprocess.Popen:
    """`mark` is inherited by every process of the run, however it detaches itself."""
    return subprocess.Popen(
        [*COMMAND, "run", "--weights", "seeded", *map(str, arguments)],
        env={**os.environ, MARK: mark},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def marked(mark: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                found.append(process)
    return found


def assert_gone(mark: str) -> None:
    deadline = time.monotonic() + 15
    while left := marked(mark):
        assert time.monotonic() < deadline, f"left behind: {[process.cmdline() for process in left]}"
        time.sleep(0.1)


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def rows_in(results: Path) -> pd.DataFrame:
    return pd.read_parquet(results / "cases") if any(results.glob("cases/*.parquet")) else pd.DataFrame({"run_id": []})


def kill_one(results: Path, number: signal.Signals, lines: int, delay: float) -> int:
    """Send the signal `delay` seconds after that many lines of output. Returns how many cases it had finished."""
    mark, before = uuid.uuid4().hex, rows_in(results)
    run = start_run(*RUN, "--results", results, mark=mark)
    output = "".join(run.stdout.readline() for _ in range(lines))
    time.sleep(delay)
    run.send_signal(number)
    output += run.stdout.read()
    run.wait(60)
    assert_gone(mark)
    rows, finished = rows_in(results), FINISHED.findall(output)
    mine = rows[~rows["run_id"].isin(before["run_id"])]
    assert len(rows) == len(before) + len(mine), "an earlier run lost rows"
    for case in finished:
        assert list(mine.loc[mine["case"] == case, "status"]) == ["passed"] * 4, f"{case} was finished, and is lost"
    if len(mine) and (mine["status"] != "passed").any():
        assert not mine["run_complete"].any() and run.returncode != 0, "a killed run looks complete"
    return len(finished)


def write_at_once(results: Path, count: int) -> None:
    mark, before = uuid.uuid4().hex, len(rows_in(results))
    runs = [start_run(*RUN, "--results", results, "--device", index, mark=mark) for index in range(count)]
    for run in runs:
        output = run.communicate()[0]
        assert run.returncode == 0, output
    assert_gone(mark)
    assert list(rows_in(results).sort_values("started_at")["status"][before:]) == ["passed"] * 28 * count
