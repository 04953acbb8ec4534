"""A real server and worker."""

import sqlite3
from datetime import datetime, timedelta, timezone

import pytest
from support import EXAMPLES
from support.probe_files import probe_file
from support.processes import marked, start_run, until
from support.repositories import WRONG, commit, git, repository, snapshot
from support.serving import fresh_home, serving

from flows.server.own_server import ServerError, answers, require_usable_proxy
from tt_sceneseg.results import load

EXAMPLE = EXAMPLES / "square.py"
WAITS = """
class First(Double): pass

class Second(Double):
    def kernel(self, backend):
        Path(__file__).with_name("waiting").touch()
        time.sleep(600)
"""


@pytest.fixture
def home(context, tmp_path, monkeypatch):
    fresh_home(tmp_path, monkeypatch)


@pytest.mark.system
@pytest.mark.usefixtures("home")
def test_serve_shows_earlier_runs_makes_up_one_missed_night_and_outlives_its_server(tmp_path):
    by_hand = start_run("--probe", EXAMPLE)
    output = by_hand.communicate()[0]
    assert by_hand.returncode == 0 and "Backend cpu" in output and "STAND-IN" not in output, output
    assert output.splitlines()[-1].startswith(f"Results: {tmp_path}/data/results/cases/") and "INFO" not in output

    with serving("--probe", EXAMPLE, ALL_PROXY="socks5://127.0.0.1:1") as served:
        assert "pinned to backend cpu and weights seeded" in served.greeting
        names = [each["name"] for each in served.post("/task_runs/filter") if each["state_type"] == "COMPLETED"]
        assert len(names) == 13 and "square 7x40: kernel under the watcher" in names, names

        nightly = served.deployment("nightly")
        assert nightly["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
        assert all(field["description"] for field in nightly["parameter_openapi_schema"]["properties"].values())
        # The schedule's own runs, made due as if the machine had been off for two nights.
        scheduled = {"state": {"type": {"any_": ["SCHEDULED"]}}}
        planned = until(lambda: served.post("/flow_runs/filter", flow_runs=scheduled))
        assert len(planned) >= 2 and all(each["auto_scheduled"] for each in planned)
        missed, tonight = _made_due(tmp_path, [each["id"] for each in planned[:2]])
        for days, run_id in enumerate([tonight, missed]):
            due = (datetime.now(timezone.utc) - timedelta(days=days, minutes=1)).isoformat()
            state = {"type": "SCHEDULED", "name": "Late", "state_details": {"scheduled_time": due}}
            served.post(f"/flow_runs/{run_id}/set_state", state=state, force=True)
        assert served.ended(missed)["state_name"] == "Skipped" and served.ended(tonight)["state_type"] == "COMPLETED"
        assert "| passed | 7x40 | kernel |" in dict(served.artifacts(tonight))["results"]
        assert list(load("data/results").drop_duplicates("run_id")["scheduled"]) == [False, True]
        finished = {"event": {"name": ["tt-sceneseg.run.finished"]}}
        assert until(lambda: served.post("/events/filter", filter=finished)["total"] == 2)

        (first,) = [each for each in marked(served.mark) if each.cmdline()[1:3] == ["-m", "uvicorn"]]
        first.kill()
        first.wait()
        assert until(lambda: answers(f"{served.url}/api")) and served.process.poll() is None
    assert not (tmp_path / "users-own").exists()


@pytest.mark.system
@pytest.mark.usefixtures("home")
def test_serve_tests_the_newest_commit_and_a_browser_is_told_all_about_a_failure(tmp_path):
    repository(origin := tmp_path / "origin")
    git(tmp_path, "clone", "origin", "clone")
    probe, files = tmp_path / "clone" / "mine.py", snapshot(tmp_path / "clone")
    with serving("--ref", "main", "--probe", probe, "--bisect-budget", 600, "--results", "r") as served:
        nightly = served.deployment("nightly")
        assert served.ended(served.submit(nightly))["state_type"] == "COMPLETED"
        bad = commit(origin, WRONG)
        run = served.ended(flow_run := served.submit(nightly))
        rows = load(tmp_path / "r", run_id=run["name"])
        assert (
            run["state_type"] == "FAILED"
            and run["name"] in run["state"]["message"]
            and set(rows["git_commit"]) == {bad}
        )
        page, link = dict(served.artifacts(flow_run))["changes"], f"/reports/{run['name']}.html"
        assert all(each in page for each in (rows["failed_check"].iloc[1], f"--results {tmp_path}/r", link, bad)), page
        assert f"First bad commit: {bad}" in served.api.get(served.url + link).text
        assert "Traceback" not in served.log(flow_run) and "unexpected" not in served.log(flow_run)
    assert snapshot(tmp_path / "clone") == files


@pytest.mark.long
@pytest.mark.usefixtures("home")
def test_the_forms_compare_two_commits_and_refuse_a_bad_parameter(tmp_path):
    probe, bad = repository(tmp_path / "mine"), commit(tmp_path / "mine", WRONG)
    with serving("--probe", probe) as served:
        compare = served.deployment("compare", "tt-sceneseg-compare")
        run = served.ended(served.submit(compare, base="main~1", head=bad, budget=0))
        assert run["state"]["message"].startswith("WORSE") and "passed → failed" in served.artifacts(run["id"])[0][1]
        run = served.ended(served.submit(served.deployment("nightly"), case=["nowhere"]))
        assert "unknown case 'nowhere'" in run["state"]["message"] and "Traceback" not in served.log(run["id"])


@pytest.mark.long
@pytest.mark.usefixtures("home")
def test_what_is_done_in_the_ui_and_what_is_under_way_outlast_serve(tmp_path):
    probe, waiting = probe_file(tmp_path / "p.py", WAITS), tmp_path / "waiting"
    (tmp_path / "flows").mkdir()
    for name in ("tasks.py", "flows/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('not ours')")
    with serving("--probe", probe, "--fail-on-regression") as served:
        nightly = served.deployment("nightly")
        served.api.patch(f"/deployments/{nightly['id']}", json={"parameters": nightly["parameters"] | {"seed": 7}})
        served.api.patch(
            f"/deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}", json={"active": False}
        )

        cancelled = served.submit(nightly)
        until(waiting.exists)
        served.post(f"/flow_runs/{cancelled}/set_state", state={"type": "CANCELLING"})
        run = served.ended(cancelled)
        assert run["state_type"] == "CANCELLED" and until(lambda: served.artifacts(cancelled))
        assert "2 passed" in served.api.get(f"{served.url}/reports/{run['name']}.html").text

        probe_file(probe)
        served.post(
            f"/flow_runs/{cancelled}/set_state", state={"type": "SCHEDULED", "name": "AwaitingRetry"}, force=True
        )
        retried = served.ended(cancelled)
        assert [(key, retried["name"] in page) for key, page in served.artifacts(cancelled)] == [
            ("changes", True),
            ("results", True),
        ]

        probe_file(probe, WAITS)
        waiting.unlink()
        under_way = served.submit(nightly)
        until(waiting.exists)
    with serving("--samples", EXAMPLES.parent / "tt_sceneseg" / "samples") as served:
        assert served.ended(under_way)["state_type"] in ("CRASHED", "CANCELLED")
        parameters = served.deployment("nightly")["parameters"]
        assert parameters["seed"] == 7 and parameters["samples"] and "fail_on_regression" not in parameters
        assert "Kept from the UI, nightly: seed = 7" in served.greeting and "PAUSED" in served.greeting


def _made_due(tmp_path, run_ids):
    """The API cannot move a run's expected start, and the test cannot wait two nights."""
    with sqlite3.connect(tmp_path / "home" / "prefect" / "prefect.db", timeout=60) as database:
        for days, run_id in zip((1, 0), run_ids, strict=True):
            due = datetime.now(timezone.utc) - timedelta(days=days, minutes=1)
            database.execute(
                "update flow_run set expected_start_time = ? where id = ?", (f"{due:%Y-%m-%d %H:%M:%S.%f}", run_id)
            )
    return run_ids


def test_a_scheduled_run_may_not_leave_its_backend_or_weights_open(monkeypatch):
    from flows.server import schedule
    from tt_sceneseg.harness.options import Options
    from tt_sceneseg.system.errors import InputError

    schedule.require_pinned(Options())
    monkeypatch.setattr(schedule, "_scheduled_run", lambda: True)
    schedule.require_pinned(Options(backend="card", weights="hub"))
    with pytest.raises(InputError, match="must name its weights"):
        schedule.require_pinned(Options(backend="card"))


def test_the_users_profile_is_found(tmp_path, monkeypatch):
    from flows.server.users_server import url as users_server

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    assert users_server() is None
    (tmp_path / "profiles.toml").write_text(
        'active = "lab"\n[profiles.lab]\nPREFECT_API_URL = "http://127.0.0.1:1/api"\n'
    )
    assert users_server() == "http://127.0.0.1:1/api"


def test_serve_pins_the_weights_and_makes_none_for_a_probe_file(tmp_path, monkeypatch):
    from flows.cli.serve import _checked
    from tt_sceneseg.harness.options import Options

    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "home"))
    assert _checked(Options(backend="cpu", probe=[str(EXAMPLE)])).weights == "seeded"
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:1", "socks5h://127.0.0.1:1", "http://127.0.0.1:1"])
def test_prefects_client_can_be_made_behind_a_proxy(proxy, monkeypatch):
    from prefect.client.orchestration import SyncPrefectClient

    monkeypatch.setenv("ALL_PROXY", proxy)
    require_usable_proxy()
    assert SyncPrefectClient("http://127.0.0.1:1/api").api_url.host == "127.0.0.1"


def test_a_proxy_that_cannot_be_read_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://me:hunter2@127.0.0.1:1")
    with pytest.raises(ServerError, match="socks4") as raised:
        require_usable_proxy()
    assert "hunter2" not in str(raised.value)
