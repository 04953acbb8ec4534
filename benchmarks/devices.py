"""One night on four `cpu` devices against the same on one. The cases wait and do not compute."""

import argparse
import tempfile
import time
from pathlib import Path

from common import print_heading, print_row, shared_server
from support.probe_files import probe_file
from support.processes import start_run

PROBE = """
class Waits(Double):
    expensive = True

    def columns(self, trial):
        time.sleep({seconds} / 2 * (self.id != "n0"))
        return {{}}

def cases(context):
    return [type("Waits", (Waits,), {{"id": f"n{{index}}"}})() for index in range({count} + 1)]
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cases", type=int, default=24)
parser.add_argument("--seconds", type=float, default=30)
given, taken = parser.parse_args(), []
print_heading(["devices", "the whole command", "of one device's"])
with tempfile.TemporaryDirectory() as folder, shared_server():
    probe = probe_file(Path(folder, "waits.py"), PROBE.format(seconds=given.seconds, count=given.cases))
    for count, flags in {1: [], 4: ["--devices", "0,1,2,3"]}.items():
        started = time.monotonic()
        run = start_run("--backend", "cpu", "--probe", probe, "--results", Path(folder, str(count)), *flags)
        output = run.communicate()[0]
        assert run.returncode == 0, output
        taken.append(time.monotonic() - started)
        print_row(count, f"{taken[-1]:.0f} s", f"{taken[-1] / taken[0]:.2f}")
