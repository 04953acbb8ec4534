"""A real server and worker."""

import os
import socket
import subprocess
import uuid
from datetime import datetime, timedelta, timezone

import httpx
import pytest
from support import EXAMPLES
from support.probe_files import probe_file
from support.processes import COMMAND, MARK, marked, start_run, until

from flows.server import answers
from tt_sceneseg import files

EXAMPLE = EXAMPLES / "square.py"


@pytest.mark.usefixtures("context")
def test_serve_shows_earlier_runs_makes_up_one_missed_night_and_stops_cleanly(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "weights").symlink_to(files.home() / "weights")
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "users-own"))
    monkeypatch.chdir(tmp_path)
    by_hand = start_run("--probe", EXAMPLE)
    output = by_hand.communicate()[0]
    assert by_hand.returncode == 0 and "Backend cpu" in output and "STAND-IN" in output, output
    assert output.splitlines()[-1].startswith(f"Results: {tmp_path}/data/results/cases/") and "INFO" not in output

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port, mark = free.getsockname()[1], uuid.uuid4().hex
    command = [*COMMAND, "serve", "--port", str(port)]
    env = os.environ | {MARK: mark, "PREFECT_WORKER_QUERY_SECONDS": "1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as serve:
        try:
            assert "pinned to backend cpu and weights seeded" in serve.stdout.readline()
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", trust_env=False, timeout=60)

            def post(path, **body):
                return client.post(path, json=body).raise_for_status().json()

            names = [each["name"] for each in post("/task_runs/filter") if each["state_type"] == "COMPLETED"]
            assert len(names) == 15 and "square 7x40: kernel under the watcher" in names, names

            nightly = client.get("/deployments/name/tt-sceneseg/nightly").json()
            assert nightly["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
            assert all(field["description"] for field in nightly["parameter_openapi_schema"]["properties"].values())
            # The schedule's own runs, made due as if the machine had been off for two nights.
            planned = until(lambda: post("/flow_runs/filter", flow_runs={"state": {"type": {"any_": ["SCHEDULED"]}}}))
            assert len(planned) >= 2 and all(each["auto_scheduled"] for each in planned)
            missed, tonight = _made_due(tmp_path, [each["id"] for each in planned[:2]])

            def ended(run_id):
                state = client.get(f"/flow_runs/{run_id}").json()["state"]
                return state["type"] in ("COMPLETED", "FAILED", "CANCELLED", "CRASHED") and state

            for days, run_id in enumerate([tonight, missed]):
                client.patch(
                    f"/flow_runs/{run_id}", json={"parameters": planned[0]["parameters"] | {"probe": [str(EXAMPLE)]}}
                )
                due = (datetime.now(timezone.utc) - timedelta(days=days, minutes=1)).isoformat()
                state = {"type": "SCHEDULED", "name": "Late", "state_details": {"scheduled_time": due}}
                post(f"/flow_runs/{run_id}/set_state", state=state, force=True)
            assert until(lambda: ended(missed))["name"] == "Skipped"
            assert until(lambda: ended(tonight))["type"] == "COMPLETED"
            artifacts = post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [tonight]}})
            assert "| square | 7x40 | kernel | passed |" in next(
                each["data"] for each in artifacts if each["key"] == "results"
            )
            finished = {"event": {"name": ["tt-sceneseg.run.finished"]}}
            assert until(lambda: post("/events/filter", filter=finished)["total"] == 2)

            (first,) = [each for each in marked(mark) if each.cmdline()[1:3] == ["-m", "uvicorn"]]
            first.kill()
            first.wait()
            assert until(lambda: answers(f"http://127.0.0.1:{port}/api")) and serve.poll() is None
        finally:
            serve.terminate()
        assert serve.wait(60) == 0
    assert not marked(mark) and not (tmp_path / "users-own").exists()


def _made_due(tmp_path, run_ids):
    """The API cannot move a run's expected start, and the test cannot wait two nights."""
    import sqlite3

    with sqlite3.connect(tmp_path / "home" / "prefect" / "prefect.db", timeout=60) as database:
        for days, run_id in zip((1, 0), run_ids, strict=True):
            due = datetime.now(timezone.utc) - timedelta(days=days, minutes=1)
            database.execute(
                "update flow_run set expected_start_time = ? where id = ?", (f"{due:%Y-%m-%d %H:%M:%S.%f}", run_id)
            )
    return run_ids


def test_a_scheduled_run_may_not_leave_its_backend_or_weights_open(monkeypatch):
    from flows import schedule
    from tt_sceneseg.errors import InputError
    from tt_sceneseg.harness.options import Options

    schedule.require_pinned(Options())
    monkeypatch.setattr(schedule, "_scheduled_run", lambda: True)
    schedule.require_pinned(Options(backend="card", weights="hub"))
    with pytest.raises(InputError, match="must name its weights"):
        schedule.require_pinned(Options(backend="card"))


def test_the_users_profile_is_found(tmp_path, monkeypatch):
    from flows.server import users_server

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    assert users_server() is None
    (tmp_path / "profiles.toml").write_text(
        'active = "lab"\n[profiles.lab]\nPREFECT_API_URL = "http://127.0.0.1:1/api"\n'
    )
    assert users_server() == "http://127.0.0.1:1/api"


def test_the_flow_takes_its_parameters_by_position_and_fails_with_the_night(api, tmp_path):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from flows.nightly import NightFailed, nightly

    probe = probe_file(tmp_path / "p.py", "class Wrong(Double):\n    def kernel(self, backend): return abs")
    with temporary_settings({PREFECT_API_URL: api}), pytest.raises(NightFailed, match="1 failed") as raised:
        nightly("cpu", 0, [str(probe)], weights="seeded", results=str(tmp_path))
    assert raised.value.exit_status == 1
