"""False alarms over real, unchanged `cpu` runs, and then one run with a kernel made slower on purpose."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from common import print_heading, print_row, shared_server
from support.processes import start_run

from tt_sceneseg.results import find_changes, load
from tt_sceneseg.results.analysis.metrics import MACHINE
from tt_sceneseg.results.analysis.noise import MIN_HISTORY
from tt_sceneseg.results.render.change_wording import changes_summary, changes_table

SLOWED_CASE = "256"
PROBE = """
import numpy as np

from tt_sceneseg.probes import Case, variant


class Square(Case):
    def __init__(self, side):
        self.id = str(side)
        self.side = side

    def inputs(self, rng):
        return [rng.standard_normal((1, 1, self.side, self.side))]

    def reference(self, x):
        return x.astype(np.float64) ** 2

    @variant(max_rel_err=1e-6)
    def stock(self, backend):
        return lambda x: x * x

    @variant(max_rel_err=1e-6)
    def kernel(self, backend):
        repeats = 2 if self.id == {slowed!r} else 1
        return lambda x: [x * x for _ in range(repeats)][-1]


def cases(context):
    return [Square(side) for side in range(64, 288 + 1, 32)]
"""


def run_a_night(folder: Path, slowed: str | None) -> pd.DataFrame:
    """Run the probe once more, with the kernel of the case `slowed` doing its work twice, and return all the rows."""
    probe = folder / "mine.py"
    probe.write_text(PROBE.format(slowed=slowed))
    run = start_run("--backend", "cpu", "--probe", probe, "--results", folder / "results")
    output, _ = run.communicate()
    if run.returncode:
        raise SystemExit(output)
    return load(folder / "results")


def print_false_alarms(folder: Path, runs: int) -> None:
    listed = set()
    for _ in range(runs):
        rows = run_a_night(folder, slowed=None)
        listed |= set(find_changes(rows)[["case", "variant", "first_run"]].itertuples(index=False))
    of_machine = sum(change.case == MACHINE for change in listed)
    judged = (runs - MIN_HISTORY) * len(rows) // runs
    print(f"{runs} unchanged runs: {len(listed) - of_machine} false alarms in {judged} series-nights.")
    print(f"The machine itself was listed {of_machine} times.")


def finds_the_slowed_kernel(folder: Path) -> bool:
    rows = run_a_night(folder, SLOWED_CASE)
    changes = find_changes(rows)
    new = changes[changes["first_run"] == rows["run_id"].iloc[-1]]
    print(f"After the run in which the kernel of case {SLOWED_CASE} does its work twice:")
    print(changes_summary(changes))
    headings, lines = changes_table(new)
    print_heading(headings)
    for line in lines:
        print_row(*line)
    return not new.query("case == @SLOWED_CASE and variant == 'kernel' and direction == 'worse'").empty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help=f"unchanged ones; more than {MIN_HISTORY}")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, shared_server():
        print_false_alarms(Path(folder), arguments.runs)
        if not finds_the_slowed_kernel(Path(folder)):
            raise SystemExit("The slower kernel was not listed.")


if __name__ == "__main__":
    main()
