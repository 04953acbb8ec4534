"""`tt-sceneseg run`: the flow, once, against whichever Prefect server should know of it.

The night does not depend on that server. If it cannot be had, the same plan runs without Prefect.
"""

import logging
import os
import threading
import time
from contextlib import ExitStack, suppress
from uuid import UUID

import httpx

from flows.common import terminal
from flows.server import own_server
from tt_sceneseg.harness.options import Options

RECORDING_S, INTERRUPTED_S = 60, 10
SETTINGS = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_CLIENT_MAX_RETRIES": "1",  # seconds for each request to a dead server, in place of a minute
}
ABANDONED = threading.Event()  # Prefect has events left that it would try for minutes to send at exit


def run_once(options: Options) -> int:
    """Returns the exit status."""
    os.environ.update(SETTINGS | dict(os.environ) | own_server.NO_TELEMETRY)
    logging.raiseExceptions = False  # or Prefect reports each log line that it cannot send
    with ExitStack() as stack:
        own = None
        if not own_server.users_server():
            if url := own_server.served():
                own_server.use_own(url)
            else:
                own = own_server.Server(record_only=True, keep_days=options.keep_days)
                stack.enter_context(own.running())
        _refuse_bad_input(options)
        try:
            return _through_prefect(options, own)
        except own_server.ServerError as error:
            terminal.warn(f"{error}. The run goes on without Prefect, and will not be in its UI", about="Prefect")
    from flows.cli import direct

    return direct.run(options)


def run_alone(options: Options, steps: str) -> int:
    from tt_sceneseg.harness.worker_process import head_start

    with head_start() as spare:
        from flows.cli import alone

        alone.run_alone(options, steps, spare)
    return 0


def _refuse_bad_input(options: Options) -> None:
    """While the server starts, so that a typo is refused without the wait."""
    from tt_sceneseg.commits.repositories import repository_of
    from tt_sceneseg.harness.agenda import prepare
    from tt_sceneseg.harness.earlier import recall
    from tt_sceneseg.probes.supplier import SCENESEG

    if (recalled := recall(options).options).ref:
        repository_of(recalled).fetch(recalled.ref)
    else:
        prepare(options, SCENESEG)


def _through_prefect(options: Options, own: own_server.Server | None) -> int:
    from flows.common.endings import ENDINGS, NightFailed
    from flows.common.parameters import GIVEN
    from flows.nightly import nightly  # Prefect reads its settings when it is imported

    if own:
        own.wait()
    endings: list[str | BaseException] = []
    ENDINGS.set(endings)
    GIVEN.set(frozenset(options.explicit()))
    try:
        state = nightly(**options.explicit(), return_state=True)
    except Exception as error:  # the server's, since the night's own come back in the state
        ABANDONED.set()
        cause = (own and own.damage()) or f"{type(error).__name__}: {error}".partition("\n")[0]
        if not endings:
            raise own_server.ServerError(f"the Prefect server did not take the run: {cause}") from None
        terminal.warn(f"the Prefect server did not hear of the run's end: {cause}", about="Prefect")
    except BaseException:
        send_events(INTERRUPTED_S)
        ABANDONED.set()
        raise
    else:
        send_events()
        if own:
            _wait_until_recorded(own.url, state.state_details.flow_run_id)
    if isinstance(ending := endings[0], NightFailed):
        return ending.exit_status
    if isinstance(ending, BaseException):
        raise ending
    return 0


def send_events(seconds: float = RECORDING_S) -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=seconds)
    EventsWorker.drain_all(timeout=seconds)


def _wait_until_recorded(url: str, flow_run: UUID | None) -> None:
    """Task runs reach the database through a queue of events. Stopping the server now would lose the last of them."""
    deadline, settled = time.monotonic() + RECORDING_S, None
    this_run = {"flow_runs": {"id": {"any_": [str(flow_run)]}}}
    finished = {"task_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}}}
    with httpx.Client(base_url=url, trust_env=False, timeout=RECORDING_S) as client, suppress(httpx.HTTPError):
        while time.monotonic() < deadline:
            queries = (this_run, this_run | finished)
            counts = [client.post("/task_runs/count", json=query).raise_for_status().json() for query in queries]
            if counts[0] == counts[1] == settled:
                return
            settled = counts[1]
            time.sleep(1.2)  # longer than the recorder holds events back
    terminal.warn("some task runs may be missing from the Prefect UI; the results are whole", about="Prefect")
