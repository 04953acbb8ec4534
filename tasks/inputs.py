"""Weights, samples and the plan: everything that can be refused before a device is touched."""

from prefect import task

from tasks import HOST_TASK
from tt_sceneseg.harness.agenda import Agenda, checked_weights, make_agenda
from tt_sceneseg.harness.earlier import Earlier
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.host.samples import Sample, load_samples
from tt_sceneseg.reference.assets import WeightsFile


@task(name="load weights", timeout_seconds=1800, **HOST_TASK)
def load_weights(options: Options) -> WeightsFile:
    return checked_weights(options.weights)


@task(name="preprocess samples", timeout_seconds=600, **HOST_TASK)
def preprocess_samples(options: Options) -> tuple[Sample, ...]:
    return load_samples(options.samples, options.channel_order)


@task(name="plan cases", **HOST_TASK)
def plan_cases(earlier: Earlier, weights: WeightsFile, samples: tuple[Sample, ...], spare: WorkerProcess) -> Agenda:
    return make_agenda(earlier, weights, samples, spare)
