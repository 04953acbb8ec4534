"""Counts false alarms, by putting the right kernels through every check on many seeds. Exits with 1 if there is one."""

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


def right_cases(context):
    """Give the cases whose inputs depend on the seed: the seven SE shapes and the two small stems."""
    se_cases = [se.WideSE(context, channels, squeeze) for channels, squeeze in se.SHAPES]
    stem_cases = [case for case in stem.cases(context) if case.smallest]
    return se_cases + stem_cases


def outcomes_by_variant(context, case, target, backend):
    """Check each variant as a night does, with the check `stock_ratio` too."""
    promises = {variant: promise.on(target) for variant, promise in case.promises().items()}
    job = Job(Probe("seeds", "seeds"), case.id, promises)
    outcomes = {}
    for variant, measurement in examine(context, case, backend=backend).items():
        outcome = Outcome(Request(job, Step.EXECUTE, (variant,)), datetime.now(), measurement=measurement)
        outcomes[variant] = standing.against_stock(outcome, list(outcomes.values()))
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int)
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    target = choose_target(arguments.backend)
    rows = 0
    alarms = 0
    with opened(target.name) as backend:
        for seed in range(1, arguments.seeds + 1):
            context = seeded_context(target.name, seed)
            for case in right_cases(context):
                for variant, outcome in outcomes_by_variant(context, case, target, backend).items():
                    rows += 1
                    if not outcome.passed:
                        alarms += 1
                        print(f"seed {seed} {case.id} {variant}: {outcome.reason}", flush=True)
            print(f"{target.name}, {seed} seeds: {alarms} false alarms in {rows} rows", flush=True)
    return 1 if alarms else 0


if __name__ == "__main__":
    raise SystemExit(main())
