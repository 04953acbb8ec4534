"""Times one night on four `cpu` devices, and the same night on one. The cases wait, so they need no cores."""

import argparse
import tempfile
import time
from pathlib import Path

from common import print_heading, print_row, shared_server
from support.probe_files import probe_file
from support.processes import start_run

# Each of a case's two variants waits for half of its time. The first case is the probe's smallest, which all the
# others have to wait for, so it takes no time.
PROBE = """
class Waits(Double):
    expensive = True

    def __init__(self, index):
        self.id = f"n{{index}}"
        self.seconds = {seconds} if index else 0

    def columns(self, trial):
        time.sleep(self.seconds / 2)
        return {{}}

def cases(context):
    return [Waits(index) for index in range({count} + 1)]
"""


def night_seconds(probe: Path, results: Path, *flags: str) -> float:
    """Run a night, which must pass, and give the wall time of the whole command."""
    started = time.monotonic()
    run = start_run("--backend", "cpu", "--probe", probe, "--results", results, *flags)
    output, _ = run.communicate()
    assert run.returncode == 0, output
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=24)
    parser.add_argument("--seconds", type=float, default=30, help="for which each case waits")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, shared_server():
        folder = Path(scratch)
        probe = probe_file(folder / "waits.py", PROBE.format(seconds=arguments.seconds, count=arguments.cases))
        on_one = night_seconds(probe, folder / "one")
        on_four = night_seconds(probe, folder / "four", "--devices", "0,1,2,3")

    print_heading(["devices", "the whole command", "of one device's"])
    for devices, seconds in ((1, on_one), (4, on_four)):
        print_row(devices, f"{seconds:.0f} s", f"{seconds / on_one:.2f}")


if __name__ == "__main__":
    main()
