"""How a run's cost grows with its frames and its cases, and what the commands cost beside another checkout's."""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import print_heading, print_row, shared_server
from support.probe_files import probe_file
from support.processes import COMMAND

from tt_sceneseg.reference.config import SHIPPED_SAMPLE

MANY = """
def cases(context):
    names = [sample.name for sample in context.samples] if {count} is None else map(str, range({count}))
    return [type("Each", (Double,), {{"id": name}})() for name in names]
"""
# The guard reaps a killed worker, so the times of all descendants add up in ours.
CHILDREN = resource.RUSAGE_CHILDREN


def cost(*arguments: object, checkout: Path | None = None) -> np.ndarray:
    """Wall and processor seconds of one command."""
    with tempfile.TemporaryDirectory() as folder:
        before, env = sum(resource.getrusage(CHILDREN)[:2]), os.environ | {"PYTHONPATH": str(checkout or "")}
        command, start = [*COMMAND, *map(str, arguments), "--backend", "cpu", "--weights", "seeded"], time.monotonic()
        subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
        return np.array([time.monotonic() - start, sum(resource.getrusage(CHILDREN)[:2]) - before])


def compare(what: str, first: float, second: float) -> None:
    print_row(what, f"{first:.1f} s", f"{second:.1f} s", f"{second / first:.2f}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--beside", type=Path, help="a checkout of another commit; compare the commands with its `run`")
beside = parser.parse_args().beside
print_heading(["", "first", "second", "ratio"])
if beside:
    small, other = ["--probe", "se", "--case", "c32_s8"], beside.absolute()
    compare(
        "One case, wall time: its `run`, our `check`", cost("run", *small, checkout=other)[0], cost("check", *small)[0]
    )
    compare("The default run, wall time: its, ours", cost("run", checkout=other)[0], cost("run")[0])
    raise SystemExit
with tempfile.TemporaryDirectory() as scratch, shared_server():
    folder, frame, seconds = Path(scratch), cv2.imread(str(SHIPPED_SAMPLE)), {}
    for count in (1, 8, 80):
        for index in range(count):
            cv2.imwrite(str(folder / f"{index}.png"), np.roll(frame, index, 1))
        seconds[count] = cost(
            "run", "--probe", probe_file(folder / "frames.py", MANY.format(count=None)), "--samples", folder
        )[1]
    compare("8 and 80 frames with a small case each, processor time", seconds[8], seconds[80])
    compare("The same for each frame after the first", (seconds[8] - seconds[1]) / 7, (seconds[80] - seconds[1]) / 79)
    for count in (1, 200, 2000):
        seconds[count] = cost("run", "--probe", probe_file(folder / "cases.py", MANY.format(count=count)))[1]
    compare("200 and 2,000 cases, processor time", seconds[200], seconds[2000])
    compare("The same, less a run of one", seconds[200] - seconds[1], seconds[2000] - seconds[1])
