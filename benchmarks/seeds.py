"""False alarms: the right kernels through every check, on many seeds."""

import argparse
import gc
from dataclasses import replace

from common import context, opened
from tt_sceneseg.harness.trial import Subject, Trial

from tt_sceneseg.device import choose_backend
from tt_sceneseg.harness import judge, measure
from tt_sceneseg.probes import se, stem

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seeds", type=int)
parser.add_argument("--backend", default="auto")
arguments = parser.parse_args()
name, rows, alarms = choose_backend(arguments.backend), 0, 0
with opened(name) as backend:
    for seed in range(1, arguments.seeds + 1):
        run = context(name, seed)
        for case in [*(se.RandomSE(run, *shape) for shape in se.SHAPES), *list(stem.cases(run))[:2]]:
            subject, stock = Subject(run, case), None
            for variant, promise in case.promises().items():
                trial = Trial(backend, subject, variant)
                if name == "sim" and variant == "plain":
                    continue
                if name == "sim" and variant == "stock":  # slow there, and needed only for the kernel's limit
                    trial.promise = replace(promise, expensive=True)
                result = measure.examine(trial, lambda stage: None)
                stock = stock or result
                judge.against_stock(result, promise, stock)
                rows, alarms = rows + 1, alarms + bool(result.problems)
                if result.problems:
                    print(f"seed {seed} {case.id} {variant}: {result.problems}", flush=True)
                gc.freeze()  # as in the worker: the memory check need not walk the modules
        print(f"{name}, {seed} seeds: {alarms} false alarms in {rows} rows", flush=True)
raise SystemExit(bool(alarms))
