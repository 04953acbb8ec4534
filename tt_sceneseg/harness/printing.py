"""Whether a check turns on its kernels' DPRINT, and what that does to its agenda."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tt_sceneseg.hardware.target import DPRINT_CORES, Target
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.worker.messages import Job, Step

NOTICE = "DPRINT is on, so nothing is timed."


def is_wanted(target: Target, jobs: Iterable[Job]) -> bool:
    """Say whether the user has asked for DPRINT, by ttnn's variable or by using it in a kernel."""
    return target.on_device and (DPRINT_CORES in os.environ or any(job.prints for job in jobs))


def turned_on(agenda: Agenda) -> Agenda:
    """Give the agenda with DPRINT turned on, and with no timing, since printing slows a kernel."""
    jobs = []
    for job in agenda.jobs:
        untimed_steps = tuple(step for step in job.steps if step is not Step.TIMING)
        jobs.append(replace(job, steps=untimed_steps))
    return replace(agenda, jobs=tuple(jobs), target=replace(agenda.target, printing=True))
