"""Wall time and peak memory of `cpu` runs, all their processes together, and of predicting the full-size stem."""

import sys
import tempfile
import time
from contextlib import suppress
from resource import RUSAGE_SELF, getrusage

import common  # noqa: F401
import psutil
from support import seeded_context
from support.processes import marked, start_run

for arguments in [sys.argv[1:]] if sys.argv[1:] else [["--probe", "stem", "--probe", "se"], []]:
    with tempfile.TemporaryDirectory() as folder:
        start, peak = time.monotonic(), 0
        run = start_run("--backend", "cpu", "--results", folder, *arguments, mark=folder)
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_info().rss for process in marked(folder)))
            time.sleep(0.5)
        print(
            f"run {' '.join(arguments)}: exit {run.returncode}, {time.monotonic() - start:.0f} s, {peak / 1e9:.1f} GB",
            flush=True,
        )

from tt_sceneseg.probes import stem  # noqa: E402

case = list(stem.cases(seeded_context("cpu")))[-1]
start = time.monotonic()
case.predict(case.inputs(None)[0].array)
print(f"predicting the stem: {time.monotonic() - start:.1f} s, {getrusage(RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
