"""`tt-sceneseg run`: the flow, once, against whichever Prefect server should know of it.

The night does not depend on that server. If it cannot be had, the same night runs without Prefect.
The imports are late, so that a worker or a server can start up meanwhile.
"""

import logging
import os
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any
from uuid import UUID

import httpx

from flows.common import terminal
from flows.server import own_server, users_server
from flows.server.own_server import Server, ServerError
from tt_sceneseg.harness.options import Options
from tt_sceneseg.system.text import first_line

RECORDING_S = 60  # how long the server may take to record the run's last events
RECORDING_IF_STOPPED_S = 10
RECORDER_LAG_S = 1.2  # longer than the server holds an event back
QUIET_PREFECT = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_CLIENT_MAX_RETRIES": "1",  # so a request to a dead server takes seconds, and not a minute
}
FINISHED = {"task_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}}}

# This is set when Prefect has events left, which it would try for minutes to send as Python exits.
ABANDONED = threading.Event()


def run_once(options: Options) -> int:
    """Run the night, and return its exit status."""
    os.environ.update(QUIET_PREFECT | dict(os.environ) | own_server.NO_TELEMETRY)
    logging.raiseExceptions = False  # or Prefect reports each log line that it cannot send
    with ExitStack() as stack:
        try:
            server = _start_a_server_if_needed(options, stack)
            _refuse_bad_input(options)
            return _through_prefect(options, server)
        except ServerError as error:
            terminal.warn(f"{error}. The run goes on without Prefect, and will not be in its UI", about="Prefect")
    from flows.cli import direct

    return direct.run(options)


def run_alone(options: Options, steps: str) -> None:
    """Run for another commit, which has started this one."""
    from tt_sceneseg.harness.worker_process import head_start

    with head_start() as spare:
        from flows.cli import alone

        alone.run_alone(options, steps, spare)


def send_events(seconds: float = RECORDING_S) -> None:
    """Send the logs and the events that Prefect's client still holds."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=seconds)
    EventsWorker.drain_all(timeout=seconds)


def _start_a_server_if_needed(options: Options, stack: ExitStack) -> Server | None:
    """Start a server for this run alone, unless the user has one or `serve` is running."""
    own_server.require_usable_proxy()
    if users_server.url():
        return None
    if url := own_server.served():
        own_server.use_own(url)
        return None
    server = Server(record_only=True, keep_days=options.keep_days)
    stack.enter_context(server.running())
    return server


def _refuse_bad_input(given: Options) -> None:
    """Look for typos while the server starts, so that they are refused without that wait."""
    from tt_sceneseg.commits.repositories import repository_of
    from tt_sceneseg.harness.agenda import first_target, prepare
    from tt_sceneseg.harness.earlier import recall
    from tt_sceneseg.harness.selection import probes_of
    from tt_sceneseg.probes.supplier import SCENESEG

    options = recall(given).options
    if options.ref:
        repository_of(options).fetch(options.ref)
        return
    first_target(options)
    probes_of(options)
    # A listing takes seconds, and the flow makes its own. So it is made here only if it could find a typo.
    names_a_file = options.samples or options.weights not in ("auto", "seeded")
    has_probe_files = any(spec.endswith(".py") for spec in options.probe)
    if names_a_file or has_probe_files or options.case or options.variant:
        prepare(given.model_copy(update={"retries": 0}), SCENESEG)


def _through_prefect(options: Options, server: Server | None) -> int:
    """Call the flow. Raise a ServerError if the server fails before the night has been run."""
    from flows.common.flow import ENDINGS
    from flows.nightly import nightly  # only now, since Prefect reads its settings when it is imported

    if server:
        server.wait()
    endings: list[Any] = []
    ENDINGS.set(endings)
    try:
        state = nightly(**options.explicit(), return_state=True)
    except Exception as error:  # it is the server's, since the night's own come back in the state
        ABANDONED.set()
        cause = (server and server.damage()) or first_line(error)
        if not endings:
            raise ServerError(f"the Prefect server did not take the run: {cause}") from None
        terminal.warn(f"the Prefect server did not hear of the run's end: {cause}", about="Prefect")
    except BaseException:
        send_events(RECORDING_IF_STOPPED_S)
        ABANDONED.set()
        raise
    else:
        send_events()
        if server:
            _wait_until_recorded(server, state.state_details.flow_run_id)
    return _exit_status(endings[0])


def _exit_status(ending: Any) -> int:
    from flows.common.flow import NightFailed

    if isinstance(ending, NightFailed):
        return ending.exit_status
    if isinstance(ending, BaseException):
        raise ending
    return 0


def _wait_until_recorded(server: Server, flow_run_id: UUID | None) -> None:
    """Wait until all task runs are in the database. They get there through a queue, which a stop would lose."""
    of_this_run = {"flow_runs": {"id": {"any_": [str(flow_run_id)]}}}
    deadline = time.monotonic() + RECORDING_S
    finished_before = None
    with own_server.client(server.url) as api, suppress(httpx.HTTPError):
        while time.monotonic() < deadline:
            known = api.post("/task_runs/count", json=of_this_run).raise_for_status().json()
            finished = api.post("/task_runs/count", json=of_this_run | FINISHED).raise_for_status().json()
            if known == finished == finished_before:
                return
            finished_before = finished
            time.sleep(RECORDER_LAG_S)
    terminal.warn("some task runs may be missing from the Prefect UI; the results are whole", about="Prefect")
