"""Prefect tasks. Values in, values out: the work and the judging are in `tt_sceneseg`."""

from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from tt_sceneseg.system.errors import InputError


def _not_the_users_fault(_task: Any, _run: Any, state: State) -> bool:
    return not isinstance(state.data, InputError)


FRESH: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}  # a cached task would skip a measurement
HOST_TASK: dict[str, Any] = FRESH | {"retries": 2, "retry_delay_seconds": 1, "retry_condition_fn": _not_the_users_fault}


def named(task: Task, title: str, name: str | None = None) -> Task:
    return task.with_options(name=name, task_run_name=lambda: title)
