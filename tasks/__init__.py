"""Prefect tasks. They only pass values in and out: the work and the judging are in `tt_sceneseg`."""

from typing import Any, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.states import State
from prefect.utilities.annotations import quote

from tt_sceneseg.system.errors import InputError

Value = TypeVar("Value")


def _is_not_the_users_fault(_task: Any, _run: Any, state: State) -> bool:
    return not isinstance(state.data, InputError)


# The settings of every task. A cached task would skip a measurement.
FRESH: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
# The settings of a task that touches no device, and so can simply be tried again.
RETRIED: dict[str, Any] = {
    **FRESH,
    "retries": 2,
    "retry_delay_seconds": 1,
    "retry_condition_fn": _is_not_the_users_fault,
}


def named(task: Task, title: str, name: str | None = None) -> Task:
    """Give the task with this title for its next run. The title is users' text, so Prefect must not format it."""
    return task.with_options(name=name, task_run_name=lambda: title)


def as_it_is(argument: Value) -> Value:
    """Mark a task's argument, so that Prefect does not search it for futures and rebuild it."""
    return cast(Value, quote(argument))
