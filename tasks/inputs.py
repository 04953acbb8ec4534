"""Weights, samples and the plan: everything that can be refused before a device is touched."""

from typing import Any

from prefect import task
from prefect.states import State

from tasks import FRESH
from tt_sceneseg.errors import InputError
from tt_sceneseg.harness.plan import Options, Plan
from tt_sceneseg.host.samples import Sample, load_samples
from tt_sceneseg.reference import assets, weights


def _not_the_users_fault(_task: Any, _run: Any, state: State) -> bool:
    return not isinstance(state.data, InputError)


HOST_TASK: dict[str, Any] = FRESH | {"retries": 2, "retry_delay_seconds": 1, "retry_condition_fn": _not_the_users_fault}


@task(name="load weights", timeout_seconds=1800, **HOST_TASK)
def load_weights(options: Options) -> assets.WeightsFile:
    found = assets.find_weights(options.weights)
    weights.load_weights(found.path)
    return found


@task(name="preprocess samples", timeout_seconds=600, **HOST_TASK)
def preprocess_samples(options: Options) -> tuple[Sample, ...]:
    return load_samples(options.samples, options.channel_order)


@task(name="plan cases", timeout_seconds=600, **HOST_TASK)
def plan_cases(options: Options, found: assets.WeightsFile, samples: tuple[Sample, ...]) -> Plan:
    return Plan(options, found, samples)
