"""`tt-sceneseg run`: the flow, once, against whichever Prefect server should know of it."""

import logging
import os
import time
from contextlib import ExitStack
from typing import Any
from uuid import UUID

from flows import server, terminal
from tt_sceneseg.errors import InputError

RECORDING_S = 60


def run_once(parameters: dict[str, Any]) -> int:
    """Returns the exit status."""
    os.environ.update(server.NO_TELEMETRY)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", str(logging.getLevelName(logging.CRITICAL)))
    own = None
    with ExitStack() as stack:
        if not (theirs := server.users_server()):
            if url := server.served():
                server.use_own(url)
            else:
                own = server.Server(record_only=True)
                stack.enter_context(own.running())
        _refuse_bad_input(parameters)
        from prefect.client.orchestration import get_client

        from flows.nightly import NightFailed, nightly

        if own:
            own.wait()
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise InputError(
                    f"the Prefect server at {theirs or os.environ['PREFECT_API_URL']} does not answer: {error}"
                )
        try:
            state = nightly(**parameters, return_state=True)
        finally:
            send_events()  # also after Ctrl-C: at exit, Prefect would wait long for a server that is gone
        if own:
            _wait_until_recorded(state.state_details.flow_run_id)
        try:
            state.result()
        except NightFailed as failure:
            return failure.exit_status
    return 0


def _refuse_bad_input(parameters: dict[str, Any]) -> None:
    """What the flow's first tasks do, done while the server starts, so that a typo is refused without the wait."""
    from tt_sceneseg.harness.plan import Options, Plan
    from tt_sceneseg.host.samples import load_samples
    from tt_sceneseg.reference import assets, weights

    frozen: dict[str, Any] = {name: tuple(x) if isinstance(x, list) else x for name, x in parameters.items()}
    options = Options(**frozen)
    samples, found = load_samples(options.samples, options.channel_order), assets.find_weights(options.weights)
    weights.load_weights(found.path)
    Plan(options, found, samples)


def send_events() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=RECORDING_S)
    EventsWorker.drain_all(timeout=RECORDING_S)


def _wait_until_recorded(flow_run: UUID | None) -> None:
    """Task runs reach the database through a queue of events. Stopping the server now would lose the last of them."""
    from prefect.client.orchestration import get_client

    deadline, settled = time.monotonic() + RECORDING_S, None
    this_run = {"flow_runs": {"id": {"any_": [str(flow_run)]}}}
    finished = {"task_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}}}
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            counts = [
                client.request("POST", "/task_runs/count", json=query).json()
                for query in (this_run, this_run | finished)
            ]
            if counts[0] == counts[1] == settled:
                return
            settled = counts[1]
            time.sleep(1.2)  # longer than the recorder holds events back
    terminal.show("Some task runs may be missing from the Prefect UI. The results are whole.")
