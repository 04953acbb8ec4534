"""Processor time of this code beside that of an earlier commit: a default night on `cpu`, and `check` of a tiny probe.

Usage: python benchmarks/beside_a_release.py GIT_REF [night|check]

The two sides take turns. A time is that of all of a command's processes, Prefect's server among them.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import pandas as pd
from common import print_heading, print_row
from support import ROOT
from support.probe_files import probe_file
from support.processes import COMMAND

ROUNDS = {"check": 7, "night": 1}


def processor_seconds(tree: Path, folder: Path, words: list[str]) -> float:
    """Run a command with the code in `tree`. Each side has its own state folder, which an earlier call has warmed."""
    folder.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(tree), "TT_SCENESEG_HOME": str(folder / "home")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    before = getrusage(RUSAGE_CHILDREN)
    command = [*COMMAND, *words, "--backend", "cpu", "--weights", "seeded"]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = getrusage(RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def rows_of_the_night(folder: Path) -> set[tuple[str, str, str]]:
    rows = pd.read_parquet(folder / "data" / "results" / "cases")
    return set(zip(rows["probe"], rows["case"], rows["variant"], strict=True))


def main(ref: str, chosen: list[str], scratch: Path) -> None:
    earlier = scratch / "earlier"
    subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, earlier], check=True)
    subprocess.run(["git", "-C", earlier, "checkout", "-q", ref], check=True)
    sides = [(earlier, scratch / "before"), (ROOT, scratch / "now")]
    commands = {"check": ["check", "--probe", str(probe_file(scratch / "tiny.py"))], "night": ["run"]}

    # This makes the stand-in, Prefect's database and Python's byte code.
    for tree, folder in sides:
        processor_seconds(tree, folder, ["run", "--probe", "stem", "--smallest", "--results", "warm-up"])

    print_heading(["", f"{ref}, s", "This code, s", "Ratio"])
    for name in chosen:
        rounds = [[processor_seconds(*side, commands[name]) for side in sides] for _ in range(ROUNDS[name])]
        before, now = map(statistics.median, zip(*rounds, strict=True))
        print_row(name, f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}")
    if "night" in chosen:
        rows_before, rows_now = (rows_of_the_night(folder) for _, folder in sides)
        print(f"\nThe nights have {len(rows_before)} and {len(rows_now)} rows.")
        print(f"Rows that this code lacks: {sorted(rows_before - rows_now)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        main(sys.argv[1], sys.argv[2:] or list(ROUNDS), Path(scratch_folder))
