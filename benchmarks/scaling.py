"""Measures how a run's cost grows with its frames and its cases, or what the commands cost beside another commit's."""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from common import print_heading, print_row, shared_server
from support.probe_files import probe_file
from support.processes import COMMAND

from tt_sceneseg.reference.config import SHIPPED_SAMPLE

# A probe with a small case for each name. `names` is a Python expression.
PROBE = """
class Named(Double):
    def __init__(self, name):
        self.id = name

def cases(context):
    return [Named(name) for name in {names}]
"""


class Cost(NamedTuple):
    """What one command took, with all its processes."""

    wall_s: float
    processor_s: float


def descendants_processor_s() -> float:
    """Give the processor time of all the descendants that have ended. The guard reaps a killed worker, so it counts."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost_of(*arguments: object, checkout: Path | None = None) -> Cost:
    """Run one command on `cpu` in an empty folder. With `checkout`, it runs that checkout's code."""
    command = [*COMMAND, *map(str, arguments), "--backend", "cpu", "--weights", "seeded"]
    environment = dict(os.environ)
    if checkout:
        environment["PYTHONPATH"] = str(checkout)
    with tempfile.TemporaryDirectory() as folder:
        processor_s_before = descendants_processor_s()
        started = time.monotonic()
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        return Cost(time.monotonic() - started, descendants_processor_s() - processor_s_before)


def print_pair(label: str, first_s: float, second_s: float) -> None:
    print_row(label, f"{first_s:.1f} s", f"{second_s:.1f} s", f"{second_s / first_s:.2f}")


def print_beside(checkout: Path) -> None:
    """Set the wall times of our commands beside those of another checkout's `run`."""
    one_case = ["--probe", "se", "--case", "c32_s8"]
    theirs = cost_of("run", *one_case, checkout=checkout)
    ours = cost_of("check", *one_case)
    print_pair("One case, wall time: its `run`, our `check`", theirs.wall_s, ours.wall_s)

    theirs = cost_of("run", checkout=checkout)
    ours = cost_of("run")
    print_pair("The default run, wall time: its, ours", theirs.wall_s, ours.wall_s)


def print_growth_with_frames(folder: Path) -> None:
    probe = probe_file(folder / "frames.py", PROBE.format(names="(sample.name for sample in context.samples)"))
    frame = cv2.imread(str(SHIPPED_SAMPLE))
    seconds = {}
    for count in (1, 8, 80):
        for index in range(count):
            cv2.imwrite(str(folder / f"{index}.png"), np.roll(frame, index, axis=1))
        seconds[count] = cost_of("run", "--probe", probe, "--samples", folder).processor_s
    print_pair("8 and 80 frames with a small case each, processor time", seconds[8], seconds[80])
    print_pair(
        "The same for each frame after the first", (seconds[8] - seconds[1]) / 7, (seconds[80] - seconds[1]) / 79
    )


def print_growth_with_cases(folder: Path) -> None:
    seconds = {}
    for count in (1, 200, 2000):
        probe = probe_file(folder / "cases.py", PROBE.format(names=f"map(str, range({count}))"))
        seconds[count] = cost_of("run", "--probe", probe).processor_s
    print_pair("200 and 2,000 cases, processor time", seconds[200], seconds[2000])
    print_pair("The same, less a run of one", seconds[200] - seconds[1], seconds[2000] - seconds[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, help="a checkout of another commit; compare the commands with its `run`")
    beside = parser.parse_args().beside
    print_heading(["", "first", "second", "ratio"])
    if beside:
        print_beside(beside.absolute())
        return
    with tempfile.TemporaryDirectory() as scratch, shared_server():
        print_growth_with_frames(Path(scratch))
        print_growth_with_cases(Path(scratch))


if __name__ == "__main__":
    main()
