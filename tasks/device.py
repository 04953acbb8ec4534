"""The tasks that need the device. Each attempt is one request to the worker, and Prefect makes the retries."""

from typing import Any

from prefect import Task, task
from prefect.states import State
from prefect.utilities.annotations import quote

from tasks import FRESH
from tt_sceneseg.harness.night import Night, Step
from tt_sceneseg.harness.plan import Job
from tt_sceneseg.harness.rig import RECOVERY_S
from tt_sceneseg.harness.worker_process import Fault


@task(**FRESH)
def _attempt(night: Night, job: Job, step: Step, variant: str | None) -> None:
    night.attempt(job, step, variant)


def _run(name: str, night: Night, job: Job, step: Step, variant: str | None = None) -> None:
    def worth_retrying(_task: Task, _run: Any, state: State) -> bool:
        return isinstance(state.data, Fault) and state.data.worth_retrying and not night.rig.lost

    title = f"{job}: {variant or 'timing'}{' under the watcher' if step == 'watcher' else ''}"
    configured = _attempt.with_options(
        name=name,
        task_run_name=title.replace("{", "{{").replace("}", "}}"),  # Prefect takes it for a template
        retries=night.plan.options.retries,
        retry_condition_fn=worth_retrying,
        # Prefect's time-out cannot stop native code, so it is a backstop. The request's own limit kills the worker.
        timeout_seconds=night.plan.seconds(job, step) + RECOVERY_S,
    )
    try:
        configured(night, quote(job), step, variant)  # type: ignore[call-overload]
    except Fault as fault:
        night.give_up(job, step, variant, fault)


def run_under_watcher(night: Night, job: Job) -> None:
    for variant in night.to_run(job):
        if not night.rig.lost:
            _run("run under watcher", night, job, "watcher", variant)


def run_variants(night: Night, job: Job) -> None:
    for variant in night.to_run(job):
        if not night.rig.lost:
            _run(f"run {variant}".replace("/", " "), night, job, "execute", variant)


def time_traces(night: Night, job: Job) -> None:
    if night.to_run(job):
        _run("time traces", night, job, "timing")
