"""`tt-sceneseg serve`: server, work pool, deployments and worker on this machine."""

import fcntl
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx

from flows.common import terminal
from flows.server import deployments, own_server
from tt_sceneseg.commits.repositories import repository_of
from tt_sceneseg.harness.agenda import first_target, pinned
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.selection import probes_of
from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.probes.supplier import checked_weights
from tt_sceneseg.reference import assets
from tt_sceneseg.results.store.retention import is_going
from tt_sceneseg.results.store.schema import RUN_ID
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import Guarded

QUEUE = "default"  # the cards of other hosts have their own
WORKER = [sys.executable, "-m", "prefect", "--no-prompt", "worker", "start", "--type", "process", "--limit", "1"]
STOPPING_S = 25


def serve(port: int, cron: str | None, given: Options) -> None:
    """Runs until it is interrupted, until the Prefect worker dies, or until the server cannot be started again."""
    os.environ.update(own_server.NO_TELEMETRY)
    options, home = _checked(given).model_dump(), own_server.prefect_home()
    found = {name: options[name] for name in ("backend", "weights", "device", "results")}
    flags = {name: options[name] for name in given.explicit()}
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        marker = stack.enter_context((home / "serving").open("a"))
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"tt-sceneseg serve is already running from {home}") from None
        ours, servers = own_server.Server(port, keep_days=given.keep_days), stack.enter_context(ExitStack())
        process = servers.enter_context(ours.running())
        ours.wait()
        marker.truncate(0)
        print(ours.url, end="", file=marker, flush=True)
        api = stack.enter_context(httpx.Client(base_url=ours.url, trust_env=False, timeout=60))
        _close_orphans(api)
        kept = deployments.deploy(api, found, flags, cron)
        stack.callback(_close_orphans, api)
        # Prefect imports a flow from its working directory first, where the user may have a `tasks.py` or `flows/`.
        env = os.environ | {own_server.WORKING_FOLDER: str(Path.cwd())}
        command = [*WORKER, "--pool", deployments.POOL, "--work-queue", QUEUE]
        worker = Guarded(command, home / "worker.log", env, home, grace_s=STOPPING_S)
        stack.callback(_stop, worker)
        _announce(api.get("/deployments/name/tt-sceneseg/nightly").json(), kept)
        terminal.show(f"Prefect UI: http://127.0.0.1:{ours.port}  (Ctrl-C stops it)")
        while worker.wait(0.5) is None:
            if process.wait() is not None:  # a night under way must not end with it
                terminal.complain(f"warning: the Prefect server stopped, and is started again; see {ours.log}")
                process = servers.enter_context(ours.running())
                try:
                    ours.wait()
                except own_server.ServerError:
                    while len(worker.descendants()) > 1:
                        worker.wait(1)
                    raise
        raise InputError(f"the Prefect worker stopped; see {home / 'worker.log'}")


def _checked(given: Options) -> Options:
    """Now, and not at two in the morning."""
    given.require_writable()
    load_samples(given.samples, given.channel_order)
    if given.ref:
        repository_of(given).fetch(given.ref)
    else:
        probes_of(given)
    return pinned(given, first_target(given), checked_weights(given.weights))


def _announce(nightly: dict[str, Any], kept: list[str]) -> None:
    parameters = nightly["parameters"]
    backend, weights = (parameters.get(name, "auto") for name in ("backend", "weights"))
    terminal.show(f"The nightly run is pinned to backend {backend} and weights {weights}.", "bold")
    if weights == "seeded":
        terminal.show(assets.STAND_IN_NOTICE)
    for setting in kept:
        terminal.show(f"Kept from the UI, {setting}")
    for each in nightly["schedules"]:
        timing, is_on = each["schedule"], each["active"] and not nightly["paused"]
        when = timing.get("cron") or timing.get("rrule") or f"every {timing.get('interval')} s"
        state = "" if is_on else " PAUSED: nothing runs until it is resumed in the UI."
        terminal.show(f"Schedule: {when} ({timing.get('timezone') or 'UTC'}).{state}", "" if is_on else "bold red")
    if not nightly["schedules"]:
        terminal.show("Schedule: NONE, since it was deleted in the UI. --cron makes a new one.", "bold red")
    terminal.show(f"Results: {parameters.get('results')}")


def _stop(worker: Guarded) -> None:
    """A run under way is told first, so that it can save its rows and write its report."""
    worker.end_children(STOPPING_S)
    worker.stop()


def _close_orphans(api: httpx.Client) -> None:
    """Flow runs whose process went with an earlier `serve`, or with this one, would stay Running for good."""
    under_way = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    state = {"type": "CRASHED", "message": "It was under way when `tt-sceneseg serve` stopped."}
    with suppress(httpx.HTTPError):
        for run in api.post("/flow_runs/filter", json={"flow_runs": under_way}).raise_for_status().json():
            if _is_orphan(run):
                api.post(f"/flow_runs/{run['id']}/set_state", json={"state": state, "force": True})


def _is_orphan(run: dict[str, Any]) -> bool:
    if run["deployment_id"]:
        return (run["work_pool_name"], run["work_queue_name"]) == (deployments.POOL, QUEUE)
    report = own_server.prefect_home() / own_server.REPORTS / f"{run['name']}.html"  # a run by hand may well go on
    return bool(RUN_ID.fullmatch(run["name"])) and report.is_symlink() and not is_going(report.resolve().parent)
