"""Makes the frame's profile, and turns its totals into a row. So they have a history, as any variant's counts have."""

import time
from datetime import datetime, timezone

import pandas as pd

from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.results.render import profile
from tt_sceneseg.worker.messages import Fault, Job, Measurement, Request, Step


def profiled(job: Job, supervisor: Supervisor, record: Record) -> Outcome:
    """Call the probe's `profile`, keep its programs with the run, and give their totals as the job's outcome."""
    request = Request(job, Step.EXECUTE, tuple(job.promises), 1)
    started_at = datetime.now(timezone.utc)
    start = time.monotonic()
    programs = supervisor.call(f"{job.probe.module}:profile")
    duration_s = time.monotonic() - start
    record.learn(supervisor.facts)  # the grid, if nothing else in this run opens the device
    if isinstance(programs, Fault):
        return Outcome(request, started_at, duration_s, fault=programs)
    record.keep_profile(programs)
    return Outcome(request, started_at, duration_s, Measurement(columns=profile.columns(pd.DataFrame(programs))))
