"""False alarms: the right kernels through every check, on many seeds."""

import argparse
from datetime import datetime

from common import opened
from support import seeded_context
from support.in_process import examine

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.harness import standing
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.probes import se, stem
from tt_sceneseg.worker.messages import Job, Probe, Request, Step

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seeds", type=int)
parser.add_argument("--backend", default="auto")
arguments = parser.parse_args()
target, rows, alarms = choose_target(arguments.backend), 0, 0
with opened(target.name) as backend:
    for seed in range(1, arguments.seeds + 1):
        run = seeded_context(target.name, seed)
        for case in [*(se.WideSE(run, *shape) for shape in se.SHAPES), *list(stem.cases(run))[:2]]:
            job = Job(
                Probe("seeds", "seeds"), case.id, {name: each.on(target) for name, each in case.promises().items()}
            )
            outcomes = []
            for variant, measurement in examine(run, case, backend=backend).items():
                outcome = Outcome(Request(job, Step.EXECUTE, (variant,)), datetime.now(), measurement=measurement)
                outcomes.append(outcome := standing.against_stock(outcome, outcomes))
                rows, alarms = rows + 1, alarms + (not outcome.passed)
                if not outcome.passed:
                    print(f"seed {seed} {case.id} {variant}: {outcome.reason}", flush=True)
        print(f"{target.name}, {seed} seeds: {alarms} false alarms in {rows} rows", flush=True)
raise SystemExit(bool(alarms))
