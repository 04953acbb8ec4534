"""The time from a save of C++ to the first verdict of `check --watch`, beside that of compiling and running it once.

The two sides take turns on the simulator, and each turn has an edit that no cache has seen. The other side is this
process, whose device is open already. It exits with 1 if a ratio is over the limit.
"""

import argparse
import importlib.util
import shutil
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

import common
import numpy as np
from support import EXAMPLES
from support.watching import FIRST_VERDICT, Watching, save

from tt_sceneseg.probes import source

LIMIT = 1.3
KERNELS = ("square_compute.cpp", "square_reader.cpp")  # the slowest to compile, and one of the quickest


def edited(kernel: Path) -> str:
    return f"{(EXAMPLES / 'kernels' / kernel.name).read_text()}// {uuid.uuid4()}\n"


def first_case_of(probe: Path):
    spec = importlib.util.spec_from_file_location("square", probe)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.cases(None)[0]


def seconds_to_run_once(backend, case, kernel: Path) -> float:
    """Edit the kernel, and time its compilation and one call, from the upload to the download."""
    save(kernel, edited(kernel))
    source.cache_clear()
    (x,) = case.inputs(np.random.default_rng(0))
    start = time.perf_counter()
    backend.download(case.kernel(backend)(backend.upload(x.astype(np.float32))))
    return time.perf_counter() - start


def seconds_to_first_verdict(watch: Watching, kernel: Path) -> float:
    """Edit the kernel, and time the first verdict. Then let the round end, so that the other side has the machine."""
    text = edited(kernel)
    start = time.perf_counter()
    save(kernel, text)
    said = watch.until(FIRST_VERDICT)
    seconds = time.perf_counter() - start
    assert "kernel: accuracy passed" in said, said
    watch.round()
    return seconds


def compare(folder: Path, turns: int) -> list[float]:
    """Print a row for each kernel, and return the ratios."""
    watched = shutil.copytree(EXAMPLES, folder / "watched")
    alone = shutil.copytree(EXAMPLES, folder / "alone")
    case = first_case_of(alone / "square.py")
    # On a simulator, another device number is only another lock.
    flags = ["--backend", "sim", "--device", 1, "--probe", watched / "square.py", "--smallest"]
    ratios = []
    with Watching(folder, *flags, seconds=1800) as watch, common.opened("sim") as backend:
        watch.round()
        seconds_to_run_once(backend, case, alone / "kernels" / KERNELS[0])  # the first call does more than later ones
        common.print_heading(["Edited kernel", "Compiled and run once", "From the save to the first verdict", "Ratio"])
        for name in KERNELS:
            once = []
            verdict = []
            for _ in range(turns):
                once.append(seconds_to_run_once(backend, case, alone / "kernels" / name))
                verdict.append(seconds_to_first_verdict(watch, watched / "kernels" / name))
            ratios.append(statistics.median(np.divide(verdict, once)))
            times = [f"{statistics.median(seconds):.2f} s" for seconds in (once, verdict)]
            common.print_row(f"`{name}`", *times, f"{ratios[-1]:.2f}")
        watch.stop()
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=7, help="for each kernel; the table has their medians")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(int(max(compare(Path(temporary), parser.parse_args().turns)) > LIMIT))
