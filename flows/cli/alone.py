"""What `tt-sceneseg run` does when another commit has started it: only the rows. Whoever started it judges them."""

from dataclasses import replace

from flows.cli.direct import measure
from tt_sceneseg.harness.agenda import prepare
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.worker.messages import Step

# A comparison on `cpu` goes by the fastest sample, and a busy core can be slow for a second on end.
CASE_S = 2  # of sampling for each case
TURN_S = 20  # but no more than this for all of them


def run_alone(options: Options, steps: str, spare: WorkerProcess) -> None:
    """`steps` is `all` for a night, and for a turn of a comparison `checks` or only `timing`."""
    agenda = prepare(options, SCENESEG, spare)
    jobs = list(agenda.jobs)
    if steps != "all" and not agenda.target.on_device:
        seconds = min(TURN_S / len(jobs), CASE_S)
        jobs = [replace(job, timing_s=seconds) for job in jobs]
    if steps == "timing":
        jobs = [job if job.listing_faults else replace(job, steps=(Step.TIMING,)) for job in jobs]
    measure(replace(agenda, jobs=tuple(jobs)), spare)
