"""Weights, samples and the agenda: everything that can be refused before a device is touched."""

from dataclasses import replace

from prefect import task

from tasks import HOST_TASK
from tt_sceneseg.harness.agenda import Agenda, make_agenda
from tt_sceneseg.harness.earlier import Earlier
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG

# These two tasks run only if a probe asks for what they find.
SUPPLIER = replace(
    SCENESEG,
    weights=task(name="load weights", timeout_seconds=1800, **HOST_TASK)(SCENESEG.weights),
    samples=task(name="preprocess samples", timeout_seconds=600, **HOST_TASK)(SCENESEG.samples),
)


@task(name="list cases", **HOST_TASK)
def list_cases(earlier: Earlier, spare: WorkerProcess) -> Agenda:
    return make_agenda(earlier, SUPPLIER, spare)
