"""How our flows end. A failed check or a bad parameter is a result, told once, and not a traceback."""

import logging
import os
import signal
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

from prefect.logging import get_run_logger
from prefect.states import Failed

from flows.common import terminal
from flows.server.own_server import WORKING_FOLDER
from tt_sceneseg.system.errors import InputError

# How `tt-sceneseg run` hears of the night's end even if Prefect's server never does.
ENDINGS: ContextVar[list[Any]] = ContextVar("endings")


class NightFailed(Exception):
    """The run went to its end, and not everything passed."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def plainly(body: Callable[..., Any]) -> Callable[..., Any]:
    """The flow's state carries the cause. A caller in Python still gets the exception."""

    @wraps(body)
    def flow(*arguments: Any, **keywords: Any) -> Any:
        endings, before = ENDINGS.get([]), warnings.showwarning
        warnings.showwarning = lambda message, *_, **__: logged(terminal.warn, logging.WARNING)(str(message))
        try:
            if folder := os.environ.get(WORKING_FOLDER):
                os.chdir(folder)
            endings.append(result := body(*arguments, **keywords))
            return result
        except BaseException as error:
            endings.append(error)
            if not isinstance(error, InputError | NightFailed):
                raise
            return Failed(message=str(error), data=error)
        finally:
            warnings.showwarning = before

    return flow


@contextmanager
def stop_signals() -> Iterator[Callable[[], None]]:
    """A library can swallow the exception that SIGTERM or Ctrl-C raises in it. The call raises it again."""
    ours, theirs = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)

    def repeat() -> None:
        with suppress(BlockingIOError):
            for number in {signal.SIGTERM, signal.SIGINT}.intersection(ours.recv(256)):
                signal.raise_signal(number)

    with ours, theirs, ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(theirs.fileno()))
        yield repeat


def logged(show: Callable[[str], None], level: int = logging.INFO) -> Callable[[str], None]:
    """Also for the run's log in the Prefect UI."""

    def both(text: str) -> None:
        with suppress(RuntimeError):
            get_run_logger().log(level, "%s", text)
        show(text)

    return both


def _is_news(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    from_a_task = record.name == "prefect.task_runs" and InputError.__name__ in record.getMessage()
    return not (from_a_task or isinstance(error, InputError | NightFailed))


for _name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine", "prefect.flow_engine"):
    logging.getLogger(_name).addFilter(_is_news)
