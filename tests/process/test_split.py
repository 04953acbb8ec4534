"""One night over several devices."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from support import ROOT
from support.probe_files import probe_file
from support.processes import MARK, assert_gone, marked, start_run, until
from support.serving import free_port

from flows.server.own_server import answers
from tt_sceneseg.harness import homes
from tt_sceneseg.results import find_changes, load
from tt_sceneseg.system.guard import Guarded
from tt_sceneseg.worker.messages import Job, Probe

MANY = """
class Each(Double):
    expensive = True

    def kernel(self, backend):
        {act}
        return lambda x: x + x

def cases(context):
    return [type("Each", (Each,), {{"id": f"n{{index}}"}})() for index in range({count})]
"""


def jobs(probe, names):
    return [Job(Probe(probe, probe), str(name), {}) for name in names]


def test_cases_are_spread_evenly_and_stay_when_probes_or_cases_are_added():
    first = homes.dealt(jobs("a", range(12)), "0123", {})
    assert sorted(first.values()) == list("000111222333")
    assert first.items() < homes.dealt(jobs("b", range(5)) + jobs("a", range(12)), "3210", {}).items()
    assert first.items() < homes.dealt(jobs("a", ["new", *range(12)]), "0123", first).items()


@pytest.mark.long
def test_one_command_splits_a_night_and_a_dead_device_is_taken_over(api, night, tmp_path, monkeypatch):
    probe = probe_file(tmp_path / "p.py", MANY.format(count=4, act="pass"))
    monkeypatch.setenv("PREFECT_API_URL", api)
    run = start_run("--backend", "cpu", "--probe", probe, "--devices", "0,1", "--results", tmp_path / "results")
    output, rows = run.communicate()[0], load(tmp_path / "results")
    assert run.returncode == 0 and output.count("PASSED: 8 passed") == 1 and rows["run_complete"].all(), output
    assert rows.groupby("case")["device"].nunique().max() == 1 and list(rows["device"].value_counts()) == [4, 4]
    attempts = load(tmp_path / "results", table="attempts").sort_values("attempt_started_at")
    assert set(attempts["case"][:5]) == {"n0"}

    dead = rows["device"].iloc[0]
    (tmp_path / "sitecustomize.py").write_text(f"import os\nif '/shares/{dead}-' in os.getcwd():\n    os._exit(7)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    status, rows, _ = night(probe, devices="1,0", fail_on_regression=True)
    assert status == 0 and len(rows) == 8 and set(rows["device"]) == {1 - dead}
    assert find_changes(load(tmp_path / "results")).empty


def test_a_wrong_smallest_case_holds_back_the_cases_of_every_device(night, tmp_path):
    status, rows, _ = night(probe_file(tmp_path / "p.py", MANY.format(count=4, act="return abs")), devices=[0, 1, 2])
    assert status == 1 and list(rows["status"]) == ["passed", "failed"] + ["not_run"] * 6
    assert (
        rows["reason"][2:].str.contains("smallest cases").all()
        and (tmp_path / "results" / rows["evidence"].iloc[1]).is_file()
    )


@contextmanager
def postgresql():
    """Debian's, which is installed if it is missing. It refuses to run as root."""
    if not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        apt = ["apt-get", "-qy"] if os.geteuid() == 0 else ["sudo", "-n", "apt-get", "-qy"]
        for words in (["update"], ["install", "postgresql"]):
            subprocess.run([*apt, *words], env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, check=True)
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None
        shutil.chown(folder, user or os.geteuid())
        given = {"user": user, "cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        subprocess.run([programs / "initdb", "-D", "data", "-U", "prefect", "-A", "trust", "-E", "UTF8", "-N"], **given)
        options = f"-p {port} -h 127.0.0.1 -k {folder} -F"
        subprocess.run([programs / "pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start"], **given)
        try:
            yield f"postgresql+asyncpg://prefect@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([programs / "pg_ctl", "-D", "data", "-m", "immediate", "stop"], **given)


@pytest.mark.system
@pytest.mark.usefixtures("context")
def test_three_prefect_workers_split_a_night_and_one_is_killed(tmp_path, monkeypatch):
    port, mark, victim = free_port(), uuid.uuid4().hex, uuid.uuid4().hex
    url, prefect = f"http://127.0.0.1:{port}/api", [sys.executable, "-m", "prefect", "--no-prompt"]
    # The victim finishes one large case, and is killed in the middle of its next.
    act = f"""if os.environ[{MARK!r}] == {victim!r} and self.id != "n0":
            seen = Path({str(tmp_path / "seen")!r})
            if seen.exists() and seen.read_text() != self.id: seen.with_name("stuck").touch(); time.sleep(600)
            seen.write_text(self.id)"""
    probe = probe_file(tmp_path / "p.py", MANY.format(count=10, act=act))
    settings = {"PREFECT_API_URL": url, "PREFECT_HOME": tmp_path / "prefect", "PREFECT_WORKER_QUERY_SECONDS": 1}
    for name, value in (settings | {MARK: mark, "TT_SCENESEG_SILENCE_SECONDS": 25}).items():
        monkeypatch.setenv(name, str(value))
    with ExitStack() as stack:

        def start(name, *words, **env):
            stack.callback(Guarded([*prefect, *words], tmp_path / f"{name}.log", os.environ | env, tmp_path).stop)

        database = stack.enter_context(postgresql())
        words = ["server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
        start("server", *words, PREFECT_SERVER_DATABASE_CONNECTION_URL=database, PREFECT_API_URL="")
        until(lambda: answers(url))
        subprocess.run([*prefect, "work-pool", "create", "tt-sceneseg", "--type", "process"], check=True)
        for host in "abc":
            words = ["worker", "start", "--pool", "tt-sceneseg", "--work-queue", f"{host}:0", "--limit", "1"]
            own = {MARK: victim if host == "b" else mark, "TT_SCENESEG_LOCKS": str(tmp_path / host)}
            start(host, *words, **own)
        subprocess.run(
            [*prefect, "deploy", "--name", "share", "--prefect-file", ROOT / "prefect.yaml"], cwd=tmp_path, check=True
        )

        run = start_run(
            "--backend", "cpu", "--probe", probe, "--devices", "a:0,b:0,c:0", "--results", tmp_path / "r", mark=mark
        )
        stack.callback(run.kill)
        until(lambda: (tmp_path / "stuck").exists() or run.poll() is not None)
        for process in marked(victim):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        output = run.communicate(timeout=300)[0]
        states = [each["state_type"] for each in httpx.post(f"{url}/flow_runs/filter", trust_env=False).json()]
    assert run.returncode == 0 and "Lost device b:0" in output and "PASSED: 20 passed" in output, output
    rows, attempts = load(tmp_path / "r"), load(tmp_path / "r", table="attempts")
    assert len(rows) == len(rows.drop_duplicates(["case", "variant"])) == 20 and rows["run_id"].nunique() == 1
    assert list(attempts.loc[attempts["step"] == "timing", "case"].value_counts()) == [1] * 10
    assert states.count("CRASHED") == 1 and set(states) == {"CRASHED", "COMPLETED"}
    assert_gone(mark)
