"""False alarms over real, unchanged `cpu` runs, and then one run with a kernel made slower on purpose."""

import argparse
import tempfile
from pathlib import Path

from common import shared_server
from support.processes import start_run

from tt_sceneseg.results import find_changes, load
from tt_sceneseg.results.analysis.changes import MACHINE
from tt_sceneseg.results.analysis.levels import MIN_HISTORY

PROBE = """
from tt_sceneseg.probes import se

class SE(se.RandomSE):
    def kernel(self, backend):
        kernel = super().kernel(backend)
        return (lambda x: (kernel(x), kernel(x))[1]) if self.id == {slowed!r} else kernel

def cases(context):
    return [SE(context, *shape) for shape in se.SHAPES[:4]]
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=20)
runs = parser.parse_args().runs
with tempfile.TemporaryDirectory() as folder, shared_server():
    probe, results, seen = Path(folder, "mine.py"), Path(folder, "results"), set()
    for night in range(runs + 1):
        probe.write_text(PROBE.format(slowed="c144_s6" if night == runs else None))
        run = start_run("--backend", "cpu", "--probe", probe, "--results", results)
        output = run.communicate()[0]
        assert run.returncode == 0, output
        changes = find_changes(rows := load(results))
        if night < runs:
            seen |= set(changes[["case", "variant", "first_run"]].itertuples(index=False, name=None))
    judged = (runs - MIN_HISTORY) * len(rows) // (runs + 1)
    machine = sum(case == MACHINE for case, _, _ in seen)
    print(
        f"{runs} unchanged runs: {len(seen) - machine} false alarms in {judged} series-nights; {machine} slow machines"
    )
    new = changes[changes["first_run"] == rows["run_id"].iloc[-1]]
    print("Reported with the run in which c144_s6 kernel does its work twice:")
    print(new[["case", "variant", "metric", "direction", "ratio", "differed"]].to_string(index=False))
    raise SystemExit(new.query("case == 'c144_s6' and variant == 'kernel' and direction == 'worse'").empty)
