"""Runs killed at random moments, and runs that write at once, lose no finished row and leave no process."""

import argparse
import random
import re
import signal
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from common import marked, shared_server, start_run

SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
FINISHED = re.compile(r"^\[\d+/\d+\] se (\S+):", re.MULTILINE)
RUN = ["--backend", "cpu", "--probe", "se", "--case", "c*"]


def assert_gone(mark: str) -> None:
    deadline = time.monotonic() + 15
    while left := marked(mark):
        assert time.monotonic() < deadline, f"left behind: {[process.cmdline() for process in left]}"
        time.sleep(0.1)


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    rng, kills = random.Random(0), parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for attempt in range(kills):
            if attempt == kills // 5:  # the first runs each have a server of their own to clean up
                stack.enter_context(shared_server())
            number, lines = SIGNALS[attempt % 3], rng.choice([0, 0, 2, 2, *range(2, 10)])
            done = kill_one(Path(folder), number, lines, rng.uniform(0, {0: 12, 2: 5}.get(lines, 1)))
            print(f"{attempt + 1}: {number.name} after {done} cases: nothing lost, nothing left", flush=True)
        write_at_once(Path(folder), 4)
        print("4 runs at once: nothing lost, nothing left")
