"""`tt-sceneseg serve`: server, work pool, deployments and worker on this machine."""

import fcntl
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from flows import server, terminal
from tt_sceneseg.errors import InputError
from tt_sceneseg.guard import Guarded
from tt_sceneseg.harness.plan import checked_weights
from tt_sceneseg.reference import assets
from tt_sceneseg.target import choose_target

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]


def serve(port: int, backend: str, index: int, weights_choice: str, results: Path, cron: str | None) -> None:
    """Runs until it is interrupted, until the Prefect worker dies, or until the server cannot be started again."""
    os.environ.update(server.NO_TELEMETRY)
    found = checked_weights(weights_choice)
    pinned = {
        "backend": choose_target(backend, index).name,
        "weights": str(found.path) if found.source == "file" else found.source,
    }
    project = _project(pinned | {"device": index, "results": str(results.expanduser().absolute())}, cron)
    pool, home = project["deployments"][0]["work_pool"]["name"], server.prefect_home()
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        marker = stack.enter_context((home / "serving").open("a"))
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"tt-sceneseg serve is already running from {home}") from None
        api = server.Server(port)
        api_process = stack.enter_context(api.running())
        api.wait()
        marker.truncate(0)
        print(api.url, end="", file=marker, flush=True)
        (home / "prefect.yaml").write_text(yaml.safe_dump(project))
        _prefect("work-pool", "create", pool, "--type", "process", "--overwrite")
        _prefect("deploy", "--all", "--prefect-file", str(home / "prefect.yaml"))
        command = [*PREFECT, "worker", "start", "--pool", pool, "--type", "process", "--limit", "1"]
        worker = Guarded(command, home / "worker.log", grace_s=10)
        stack.callback(worker.stop)

        schedule = project["deployments"][0]["schedules"][0]
        terminal.show(
            f"The nightly run is pinned to backend {pinned['backend']} and weights {pinned['weights']}.", "bold"
        )
        if found.source == "seeded":
            terminal.show(assets.STAND_IN_NOTICE)
        terminal.show(f"Schedule: {schedule['cron']} ({schedule['timezone']}). Results: {results.absolute()}")
        terminal.show(f"Prefect UI: http://127.0.0.1:{api.port}  (Ctrl-C stops it)")
        while worker.wait(0.5) is None:
            if api_process.wait() is not None:  # a night under way must not end with it
                terminal.complain(f"warning: the Prefect server stopped, and is started again; see {api.log}")
                api_process = stack.enter_context(api.running())
                try:
                    api.wait()
                except server.ServerError:
                    while worker.has_children():
                        worker.wait(1)
                    raise
        raise InputError(f"the Prefect worker stopped; see {home / 'worker.log'}")


def _project(parameters: dict[str, Any], cron: str | None) -> dict[str, Any]:
    """The committed prefect.yaml, with this machine's choices in it."""
    here = Path(__file__).parent
    packaged = here / "prefect.yaml"  # a wheel has it here, and a checkout one folder up
    project = yaml.safe_load((packaged if packaged.exists() else here.parent / "prefect.yaml").read_text())
    project["pull"] = [{"prefect.deployments.steps.set_working_directory": {"directory": str(Path.cwd())}}]
    for deployment in project["deployments"]:
        deployment["parameters"] = deployment.get("parameters", {}) | parameters
        for schedule in deployment.get("schedules", []) if cron else []:
            schedule["cron"] = cron
    return project


def _prefect(*arguments: str) -> None:
    done = subprocess.run([*PREFECT, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"`prefect {arguments[0]}` failed: {(done.stdout + done.stderr).strip()[-600:]}")
