"""Wall time and peak memory of a run on `cpu`, for all of its processes together. The arguments go to `run`."""

import sys
import tempfile
import time
from contextlib import suppress

import common  # noqa: F401
import psutil
from support.processes import marked, start_run

LOOKING_INTERVAL_S = 0.5


def memory_in_use(mark: str) -> int:
    total = 0
    for process in marked(mark):
        with suppress(psutil.Error):  # it has just ended
            total += process.memory_info().rss
    return total


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        run = start_run("--backend", "cpu", "--results", folder, *sys.argv[1:], mark=folder)
        peak = 0
        while run.poll() is None:
            peak = max(peak, memory_in_use(folder))
            time.sleep(LOOKING_INTERVAL_S)
        print(f"exit {run.returncode}, {time.monotonic() - start:.0f} s, {peak / 1e9:.1f} GB")
