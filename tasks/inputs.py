"""Weights, samples and the agenda: everything that can be refused before a device is touched."""

from dataclasses import replace

from prefect import task

from tasks import RETRIED
from tt_sceneseg.harness.agenda import Agenda, make_agenda
from tt_sceneseg.harness.earlier import Earlier
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.probes.supplier import SCENESEG

# These two tasks run only if a probe asks for what they find.
SUPPLIER = replace(
    SCENESEG,
    weights=task(name="load weights", timeout_seconds=1800, **RETRIED)(SCENESEG.weights),
    samples=task(name="preprocess samples", timeout_seconds=600, **RETRIED)(SCENESEG.samples),
)


@task(name="list cases", **RETRIED)
def list_cases(earlier: Earlier, spare: WorkerProcess) -> Agenda:
    return make_agenda(earlier, SUPPLIER, spare)
