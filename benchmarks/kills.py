"""Runs killed at random moments, and runs that write at once, lose no finished row and leave no process."""

import argparse
import random
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

from common import shared_server
from support.processes import kill_one, write_at_once

SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]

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
