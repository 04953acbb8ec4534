"""`tt-sceneseg serve`: server, work pool, deployments and Prefect worker on this machine."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn, TextIO

from flows.common import terminal
from flows.server import deployments, orphans, own_server
from tt_sceneseg.commits.repositories import repository_of
from tt_sceneseg.harness.agenda import first_target, pinned
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.selection import probes_of
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.reference import assets
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import Guarded

PREFECT_WORKER = [
    *(sys.executable, "-m", "prefect", "--no-prompt", "worker", "start"),
    *("--type", "process", "--limit", "1", "--pool", deployments.POOL, "--work-queue", orphans.QUEUE),
]
ALWAYS_PINNED = {"backend", "weights", "device", "results"}
STOPPING_S = 25
IDLE_PROCESSES = 1  # under the guard of a Prefect worker that runs no flow


def serve(port: int, cron: str | None, given: Options) -> None:
    """Run until it is interrupted, until the Prefect worker dies, or until the server cannot be started again."""
    os.environ.update(own_server.NO_TELEMETRY)
    own_server.require_usable_proxy()
    options = _checked(given)
    found = options.model_dump(include=ALWAYS_PINNED)
    flags = options.model_dump(include=set(given.explicit()))

    with _only_one() as marker, ExitStack() as servers:
        server = own_server.Server(port, keep_days=given.keep_days)
        server_process = servers.enter_context(server.running())
        server.wait()
        marker.truncate(0)
        print(server.url, end="", file=marker, flush=True)

        with own_server.client(server.url) as api, ExitStack() as at_the_end:
            orphans.close(api)
            kept = deployments.deploy(api, found, flags, cron)
            at_the_end.callback(orphans.close, api)
            worker = at_the_end.enter_context(_prefect_worker())
            _announce(api.get("/deployments/name/tt-sceneseg/nightly").json(), kept)
            terminal.show(f"Prefect UI: http://{own_server.LOOPBACK}:{server.port}  (Ctrl-C stops it)")
            _keep_running(server, server_process, servers, worker)


def _checked(given: Options) -> Options:
    """Refuse bad options now, and not at two in the morning. Return them with nothing left to `auto`."""
    given.require_writable()
    if given.samples:
        SCENESEG.samples(given.samples, given.channel_order)
    if given.ref:
        repository_of(given).fetch(given.ref)
    else:
        probes_of(given)
    target = first_target(given)
    weights = assets.resolved(given.weights)
    uses_built_in_probes = not given.probe or any(not spec.endswith(".py") for spec in given.probe)
    if uses_built_in_probes or given.weights != "auto":
        SCENESEG.weights(weights)
    return pinned(given.model_copy(update={"weights": weights}), target)


@contextmanager
def _only_one() -> Iterator[TextIO]:
    """Hold the lock that says that `serve` is running from our folder, and yield its file."""
    home = own_server.prefect_home()
    with own_server.writing_our_folder():
        home.mkdir(parents=True, exist_ok=True)
        marker = (home / own_server.SERVING).open("a")
    with marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"tt-sceneseg serve is already running from {home}") from None
        yield marker


@contextmanager
def _prefect_worker() -> Iterator[Guarded]:
    # It starts in our folder: Prefect imports a flow from its working directory first, and the user's may have a
    # `tasks.py` or a `flows/`. The flow then enters the user's folder.
    home = own_server.prefect_home()
    environment = os.environ | {own_server.WORKING_FOLDER: str(Path.cwd())}
    worker = Guarded(PREFECT_WORKER, home / "worker.log", environment, home, grace_s=STOPPING_S)
    try:
        yield worker
    finally:
        worker.end_children(STOPPING_S)  # a run under way is told first, so that it saves its rows and its report
        worker.stop()


def _keep_running(server: own_server.Server, process: Guarded, servers: ExitStack, worker: Guarded) -> NoReturn:
    """Start the server again whenever it stops. If that fails, let a night that is under way finish first."""
    while worker.wait(0.5) is None:
        if process.wait() is None:
            continue
        terminal.complain(f"warning: the Prefect server stopped, and is started again; see {server.log}")
        try:
            process = servers.enter_context(server.running())
            server.wait()
        except own_server.ServerError:
            while len(worker.descendants()) > IDLE_PROCESSES:
                worker.wait(1)
            raise
    raise InputError(f"the Prefect worker stopped; see {own_server.prefect_home() / 'worker.log'}")


def _announce(nightly: dict[str, Any], kept: list[str]) -> None:
    """Say what the nightly deployment will do, and when."""
    parameters = nightly["parameters"]
    backend = parameters.get("backend", "auto")
    weights = parameters.get("weights", "auto")
    terminal.show(f"The nightly run is pinned to backend {backend} and weights {weights}.", "bold")
    if weights in assets.NOTICES:
        terminal.show(assets.NOTICES[weights])
    for setting in kept:
        terminal.show(f"Kept from the UI, {setting}")
    for schedule in nightly["schedules"]:
        when = _in_words(schedule["schedule"])
        if schedule["active"] and not nightly["paused"]:
            terminal.show(f"Schedule: {when}.")
        else:
            terminal.show(f"Schedule: {when}. PAUSED: nothing runs until it is resumed in the UI.", "bold red")
    if not nightly["schedules"]:
        terminal.show("Schedule: NONE, since it was deleted in the UI. --cron makes a new one.", "bold red")
    terminal.show(f"Results: {parameters.get('results')}")


def _in_words(timing: dict[str, Any]) -> str:
    when = timing.get("cron") or timing.get("rrule") or f"every {timing.get('interval')} s"
    return f"{when} ({timing.get('timezone') or 'UTC'})"
