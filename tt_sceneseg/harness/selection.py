"""Which probes, cases and variants the options ask for."""

import fnmatch
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tt_sceneseg.contract.case import Context
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.harness.options import BUILT_IN, Options
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Fault, FaultKind, Job, Probe, plain_text

NAMED = (*BUILT_IN, "scan")
LISTING_S = 120
SHOWN = 40  # names in a message


def probes_of(options: Options) -> list[Probe]:
    probes = list(dict.fromkeys(map(find_probe, [*(options.probe or BUILT_IN), *(["scan"] if options.scan else [])])))
    for name, count in Counter(probe.name for probe in probes).items():
        if count > 1:
            raise InputError(f"two probe files are named {name}.py, and would share one history; rename one")
    return probes


def find_probe(given: str) -> Probe:
    if given in NAMED:
        return Probe(given, given, f"tt_sceneseg.probes.{given}")
    path = Path(given).expanduser().absolute()
    if path.suffix != ".py":
        raise InputError(f"unknown probe {given!r}: give one of {', '.join(NAMED)}, or a .py file")
    if not path.is_file():
        raise InputError(f"probe file {path} does not exist")
    if path.stem in NAMED:
        raise InputError(f"probe file {path} would share its history with the built-in {path.stem}; rename it")
    return Probe(plain_text(path.stem), str(path))


def list_jobs(
    probes: Iterable[Probe], target: Target, context: Context, spare: WorkerProcess | None = None
) -> list[Job]:
    """A worker loads the probes, so that none of their code runs in this process. It opens no device."""
    jobs = []
    if spare and target.on_device:  # a device's worker needs its environment and its lock from the start
        spare.kill()
    for family, group in groupby(probes, lambda probe: probe.family):
        with ExitStack() as stack:
            if spare and spare.alive and not spare.family:
                worker, spare.family = spare, family
            else:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                worker = stack.enter_context(WorkerProcess(target.environment(watcher=False), folder))
            for probe in group:
                reply = worker.ask(("list_cases", target, context, probe), time.monotonic() + LISTING_S)
                if isinstance(fault := reply.result, Fault):
                    died = "" if fault.kind is FaultKind.ERROR else f"probe {probe.spec} failed to load: "
                    raise InputError(died + fault.reason)
                jobs += reply.result
    return jobs


def select(jobs: Sequence[Job], options: Options, only: Collection[tuple[str, str]] | None = None) -> list[Job]:
    if only is not None:
        names = {job.probe.name for job in jobs}
        gone = sorted(set(only) - {(job.probe.name, job.case) for job in jobs})
        if gone := [each for each in gone if each[0] in names or not options.probe]:
            raise InputError(f"the chosen probes no longer have case {' '.join(gone[0])}; name its probe and samples")
        jobs = [job for job in jobs if (job.probe.name, job.case) in only]
    jobs = [job for job in jobs if job.smallest or not options.smallest]
    if options.case:
        ids = list(dict.fromkeys(job.case for job in jobs))
        chosen = {case for wanted in options.case for case in _known("case", wanted, ids)}
        jobs = [job for job in jobs if job.case in chosen]
    if options.variant:
        variants = list(dict.fromkeys(name for job in jobs for name in job.promises))
        chosen = {name for wanted in options.variant for name in _known("variant", wanted, variants)}
        jobs = [narrowed(job, chosen) for job in jobs if chosen & set(job.promises)]
    if not jobs:
        raise InputError("no case is left to run")
    return list(jobs)


def narrowed(job: Job, variants: Collection[str]) -> Job:
    """Stock stays where it is needed: without it, a promise against it could not fail."""
    with_stock = any(promise.needs_stock for name, promise in job.promises.items() if name in variants)
    kept = {*variants, "stock"} if with_stock else variants
    return replace(job, promises={name: promise for name, promise in job.promises.items() if name in kept})


def matching(what: str, wanted: str, names: list[str]) -> list[str]:
    """The name itself, or a pattern's matches, or else the ids that start so, or every setting of a sweep."""
    if wanted in names:
        return [wanted]
    pattern, whole = (wanted, f"{wanted}_*") if what == "case" else (wanted.replace("[", "[[]"), f"{wanted}[[]*")
    return fnmatch.filter(names, pattern) or fnmatch.filter(names, whole)


def _known(what: str, wanted: str, names: list[str]) -> list[str]:
    if found := matching(what, wanted, names):
        return found
    more = ", ..." if len(names) > SHOWN else ""
    raise InputError(f"unknown {what} {wanted!r}; the chosen probes have: {', '.join(names[:SHOWN])}{more}")
