"""What our flows have in common. A failed check or a bad parameter is a result, told once, and not a traceback."""

import logging
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

from prefect import Flow
from prefect.logging import get_run_logger
from prefect.states import Failed
from prefect.transactions import CommitMode, transaction

from flows.common import terminal
from flows.common.parameters import GIVEN
from flows.server.own_server import WORKING_FOLDER
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.text import shortened

# A flow adds its result or its exception here. So `tt-sceneseg run` hears of it even if Prefect's server never does.
ENDINGS: ContextVar[list[Any]] = ContextVar("endings")
SAID_AGAIN_AT_THE_END = "Task run failed with state"  # the task's last line has the same message
PREFECTS_LOGGERS = ("prefect.flow_runs", "prefect.task_runs", "prefect.engine", "prefect.flow_engine")


class NightFailed(Exception):
    """The run went to its end, and not everything passed."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class OurFlow(Flow[..., Any]):
    """A flow that notes which parameters a call from Python gives, before Prefect fills in the others."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        by_position = list(self.parameters.properties)[: len(arguments)]
        earlier = GIVEN.set(frozenset([*by_position, *keywords]))
        try:
            return super().__call__(*arguments, **keywords)
        finally:
            GIVEN.reset(earlier)


def our_flow(name: str, **settings: Any) -> Callable[[Callable[..., Any]], OurFlow]:
    """Make a function a flow. It checks its own parameters, so that a bad one gets the message of a bad flag."""

    def decorate(body: Callable[..., Any]) -> OurFlow:
        return OurFlow(_ending_plainly(body), name=name, persist_result=False, validate_parameters=False, **settings)

    return decorate


def logged(show: Callable[[str], None], level: int = logging.INFO) -> Callable[[str], None]:
    """Give a function that shows a text, and also writes it to the run's log in the Prefect UI."""

    def show_and_log(text: str) -> None:
        with suppress(RuntimeError):  # outside a run, as in a thread of our own
            get_run_logger().log(level, "%s", shortened(text))
        show(text)

    return show_and_log


def _ending_plainly(body: Callable[..., Any]) -> Callable[..., Any]:
    """Let the flow's state carry the cause of a failure. A caller in Python still gets the exception."""

    @wraps(body)
    def flow(*arguments: Any, **keywords: Any) -> Any:
        endings = ENDINGS.get([])
        try:
            result = _in_our_surroundings(body, *arguments, **keywords)
        except (InputError, NightFailed) as error:
            endings.append(error)
            get_run_logger().error("%s", shortened(str(error)))
            return Failed(message=shortened(str(error)), data=error)
        except BaseException as error:
            endings.append(error)
            raise
        endings.append(result)
        return result

    return flow


def _in_our_surroundings(body: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call the body in the user's folder, with warnings in the log, and with each task final as soon as it ends."""
    if folder := os.environ.get(WORKING_FOLDER):
        os.chdir(folder)
    warn = logged(terminal.warn, logging.WARNING)
    # Otherwise a task that fails or is cancelled would mark the finished tasks inside it as RolledBack.
    with warnings.catch_warnings(), transaction(commit_mode=CommitMode.EAGER):
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        return body(*arguments, **keywords)


def _is_news(record: logging.LogRecord) -> bool:
    """Say whether a line of Prefect's tells anything but a failure that we tell ourselves."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, InputError | NightFailed):
        return False
    if record.name != "prefect.task_runs":
        return True
    message = record.getMessage()
    return not (InputError.__name__ in message or message.startswith(SAID_AGAIN_AT_THE_END))


for _logger in PREFECTS_LOGGERS:
    logging.getLogger(_logger).addFilter(_is_news)
