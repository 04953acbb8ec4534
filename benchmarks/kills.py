"""Kills runs at random moments, and then starts several at once. None may lose a finished row or leave a process."""

import argparse
import random
import signal
import tempfile
from pathlib import Path

from common import shared_server
from support.processes import kill_one, write_at_once

SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
RUNS_AT_ONCE = 4

# A run is killed a random time after it has printed one of these numbers of lines. Its start and its first case take
# longer than a later case does, so they are drawn more often, and get a longer time.
LINE_COUNTS = [0, 0, 2, 2, *range(2, 10)]
LONGEST_DELAY_S_BY_LINES = {0: 12, 2: 5}
USUAL_LONGEST_DELAY_S = 1


def kill_at_random(results: Path, index: int, rng: random.Random) -> None:
    """Start a run and kill it. `kill_one` raises an error if a row is lost or a process is left."""
    sent = SIGNALS[index % len(SIGNALS)]
    lines = rng.choice(LINE_COUNTS)
    delay_s = rng.uniform(0, LONGEST_DELAY_S_BY_LINES.get(lines, USUAL_LONGEST_DELAY_S))
    finished_cases = kill_one(results, sent, lines, delay_s)
    print(f"{index + 1}: {sent.name} after {finished_cases} cases: nothing lost, nothing left", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    kills = parser.parse_args().kills
    with_own_server = kills // 5  # these runs each start a Prefect server, which must not be left either
    rng = random.Random(0)

    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder)
        for index in range(with_own_server):
            kill_at_random(results, index, rng)
        with shared_server():
            for index in range(with_own_server, kills):
                kill_at_random(results, index, rng)
            write_at_once(results, RUNS_AT_ONCE)
    print(f"{RUNS_AT_ONCE} runs at once: nothing lost, nothing left")


if __name__ == "__main__":
    main()
