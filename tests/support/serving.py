"""A real `tt-sceneseg serve`, and its API."""

import os
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
from support.processes import MARK, marked, until

from tt_sceneseg.system import files


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def fresh_home(folder, monkeypatch):
    (folder / "home").mkdir()
    (folder / "home" / "weights").symlink_to(files.home() / "weights")
    monkeypatch.setenv("TT_SCENESEG_HOME", str(folder / "home"))
    monkeypatch.setenv("PREFECT_HOME", str(folder / "users-own"))
    monkeypatch.chdir(folder)


class Served:
    def __init__(self, process, port, mark):
        self.process, self.mark, self.url, self.greeting = process, mark, f"http://127.0.0.1:{port}", ""
        self.api = httpx.Client(base_url=f"{self.url}/api", trust_env=False, timeout=60)
        while "Prefect UI" not in self.greeting:
            line = process.stdout.readline()
            assert line, self.greeting
            self.greeting += line

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def deployment(self, name, flow="tt-sceneseg"):
        return self.api.get(f"/deployments/name/{flow}/{name}").json()

    def submit(self, deployment, **parameters):
        return self.post(f"/deployments/{deployment['id']}/create_flow_run", parameters=parameters)["id"]

    def ended(self, flow_run):
        def final():
            run = self.api.get(f"/flow_runs/{flow_run}").json()
            return run["state_type"] in ("COMPLETED", "FAILED", "CANCELLED", "CRASHED") and run

        return until(final)

    def artifacts(self, flow_run):
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [flow_run]}})
        return sorted((each["key"], each["data"]) for each in found if each["key"])

    def log(self, flow_run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [flow_run]}})
        return "\n".join(each["message"] for each in found)


@contextmanager
def serving(*flags, **variables):
    port, mark = free_port(), uuid.uuid4().hex
    command = [Path(sys.executable).with_name("tt-sceneseg"), "serve", "--port", str(port), *map(str, flags)]
    env = os.environ | variables | {MARK: mark, "PREFECT_WORKER_QUERY_SECONDS": "1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Served(process, port, mark)
        finally:
            process.terminate()
        assert process.wait(90) == 0
    assert not marked(mark)
