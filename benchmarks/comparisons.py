"""Prints the table of docs/commits.md: how often `compare` on `cpu` passes unchanged code, and a slower kernel."""

import argparse
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from common import print_heading, print_row
from support.repositories import commit, repository, slowed

from tt_sceneseg.commits.turns import compare
from tt_sceneseg.harness.options import Options, Patience
from tt_sceneseg.results.analysis.verdict import FAILED, NOT_ALL_MEASURED, PASSED

BASE_KERNEL = slowed(10)
HEADS = {  # each with its line's title in the table, and its kernel
    "same": ("Unchanged", f"# A comment.\n{BASE_KERNEL}"),
    "slower": ("A kernel 1.5 times slower", slowed(15)),
}
HEADINGS = ["HEAD", "Exit 0: `same`", "Exit 0: other", "Exit 1: `worse`", "Exit 3: not judged", "Mean turns"]


def print_line(title: str, kernel: str, count: int, patience: Patience) -> None:
    """Compare a commit of this kernel with the base `count` times."""
    with tempfile.TemporaryDirectory() as folder:
        probe = repository(Path(folder), BASE_KERNEL)
        commit(Path(folder), kernel)
        options = Options(backend="cpu", weights="seeded", variant=["kernel"], probe=[str(probe)])
        results = [compare("main~1", "main", options, patience, say=str) for _ in range(count)]
    statuses = Counter(result.exit_status for result in results)
    same = sum(result.verdict.startswith("SAME") for result in results)
    mean_turns = statistics.fmean(result.turns for result in results)
    print_row(title, same, statuses[PASSED] - same, statuses[FAILED], statuses[NOT_ALL_MEASURED], f"{mean_turns:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--budget", type=float, default=Patience().budget)
    parser.add_argument("--only", choices=HEADS)
    given = parser.parse_args()
    print_heading(HEADINGS)
    for name in [given.only] if given.only else HEADS:
        title, kernel = HEADS[name]
        print_line(title, kernel, given.count, Patience(budget=given.budget))


if __name__ == "__main__":
    main()
