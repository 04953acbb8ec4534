"""Have a worker load the probes and list their cases, so that none of their code runs in the run's own process."""

import tempfile
import time
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from tt_sceneseg.contract.promise import Promise
from tt_sceneseg.contract.sizes import ONE_DRAW
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.harness.worker_process import EXITED, Listener, WorkerProcess
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Fault, FaultKind, Job, Probe, SizesAsked

LISTING_S = 120  # for each probe, unless `--timeout` is given
EVERY = "(all)"  # the case and the variant of the one row of a probe that could not be listed


def list_jobs(
    probes: Iterable[Probe],
    target: Target,
    supplies: Supplies,
    options: Options,
    spare: WorkerProcess | None = None,
    only: Iterable[tuple[str, str]] = (),
) -> list[Job]:
    """Describe the probes' cases. No device is opened. `only` has the probes and cases of an earlier run.

    A probe that raises an exception or exits is bad input. If its worker freezes or is killed, that is tried again.
    If it never gets through, one job stands for all of its cases, and the other probes can still run.
    """
    if spare and target.on_device:  # a device's worker needs its environment and its lock from the start
        spare.kill()
    sizes = sizes_asked(options, only)
    jobs = []
    for family, members in groupby(probes, lambda probe: probe.family):
        with ExitStack() as stack:
            lister = _Lister(target, supplies, options, sizes, stack)
            if spare and spare.alive and not spare.family:
                spare.family = family
                lister.worker = spare
            of_family = [job for probe in members for job in lister.jobs_of(probe)]
        # Scans and the profile come last, so that they disturb no other case.
        jobs += sorted(of_family, key=lambda job: (job.is_profile, job.is_from_scan))
    return jobs


def sizes_asked(options: Options, only: Iterable[tuple[str, str]] = ()) -> SizesAsked:
    """What these options ask of each probe's scan."""
    case_ids = dict.fromkeys([*options.case, *(case for _, case in only)])
    return SizesAsked(options.scan, tuple(case for case in case_ids if case.startswith(ONE_DRAW)))


class _Lister:
    """Lists the probes of one family, and starts a new worker whenever there is no live one."""

    def __init__(
        self, target: Target, supplies: Supplies, options: Options, sizes: SizesAsked, stack: ExitStack
    ) -> None:
        self.worker: WorkerProcess | None = None
        self._target = target
        self._supplies = supplies
        self._options = options
        self._sizes = sizes
        self._stack = stack

    def jobs_of(self, probe: Probe) -> list[Job]:
        faults: list[Fault] = []
        while len(faults) <= self._options.retries:
            answer = self._ask(probe)
            if not isinstance(answer, Fault):
                if faults:
                    warnings.warn(f"listing probe {probe.name} took another try: {faults[-1].reason}", stacklevel=1)
                return answer
            if answer.kind is FaultKind.ERROR:
                raise InputError(answer.reason)
            faults.append(replace(answer, evidence=None))  # the worker's folder is a temporary one
        if all(fault.reason.startswith(EXITED) for fault in faults):  # nothing killed it: the probe ends the process
            raise InputError(f"probe {probe.spec} failed to load: {faults[-1].reason}")
        return [Job(probe, EVERY, {EVERY: Promise()}, smallest=True, listing_faults=tuple(faults))]

    def _ask(self, probe: Probe) -> list[Job] | Fault:
        if self.worker is None or not self.worker.alive:
            folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.worker = self._stack.enter_context(WorkerProcess(self._target.environment(watcher=False), folder))
        message = ("list_cases", self._target, self._supplies.context, probe, self._sizes)
        deadline = time.monotonic() + (self._options.timeout or LISTING_S)
        listener = Listener(supply=partial(self._supplies.give, probe.name))
        return self.worker.ask(message, deadline, listener).result
