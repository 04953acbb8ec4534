"""The flows, called from Python against a real server."""

import logging

import httpx
import pytest
from support.probe_files import probe_file
from support.processes import until
from support.repositories import repository

from tt_sceneseg.results import load
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.text import LONGEST

pytestmark = pytest.mark.system

WRONG = "class Wrong(Double):\n    def kernel(self, backend): return abs"
WORDY = "class Wordy(Double):\n    def kernel(self, backend): raise RuntimeError('x' * 700_000)"


@pytest.fixture
def server(api):
    """Reads what the server has of a flow run, once the flows of the test have sent it all."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from flows.cli.once import send_events

    def read(kind, state):
        send_events()
        flow_run = {"any_": [str(state.state_details.flow_run_id)]}
        query = {"logs": {"flow_run_id": flow_run}} if kind == "logs" else {"flow_runs": {"id": flow_run}}
        return httpx.post(f"{api}/{kind}/filter", json=query, trust_env=False).raise_for_status().json()

    with temporary_settings({PREFECT_API_URL: api}):
        yield read


def test_the_flow_takes_its_parameters_by_position_and_a_default_that_is_given_counts(server, tmp_path):
    from flows.nightly import NightFailed, nightly

    probe = probe_file(tmp_path / "p.py", WRONG)
    with pytest.raises(NightFailed, match="1 failed") as raised:
        nightly("cpu", 1, [str(probe)], seed=7, results=str(tmp_path))
    assert raised.value.exit_status == 1

    nightly(failed_in=load(tmp_path)["run_id"].iloc[0], device=0, results=str(tmp_path), return_state=True)
    runs = load(tmp_path).drop_duplicates("run_id")
    assert list(runs["device"]) == [1, 0]
    assert list(runs["seed"]) == [7, 7]


def test_a_refused_parameter_is_an_error_in_the_log_and_in_the_summary(server, tmp_path):
    from flows.nightly import nightly

    summary = tmp_path / "s.md"
    summary.write_text("PASSED")
    state = nightly(seed=-1, markdown=str(summary), return_state=True)
    assert isinstance(state.result(raise_on_failure=False), InputError)
    errors = [line["message"] for line in server("logs", state) if line["level"] == logging.ERROR]
    assert any(message.startswith("seed must be") for message in errors)
    assert "seed must be" in summary.read_text()


def test_a_failed_task_buries_no_log(server, tmp_path):
    from flows.nightly import nightly

    probes = [str(probe_file(tmp_path / "wrong.py", WRONG)), str(probe_file(tmp_path / "wordy.py", WORDY))]
    state = nightly("cpu", probe=probes, retries=0, results=str(tmp_path), return_state=True)
    messages = [line["message"] for line in server("logs", state)]
    assert any("xxx" in message for message in messages)
    assert max(map(len, messages)) < 2 * LONGEST


def test_a_finished_task_stays_completed_when_the_task_around_it_fails(server):
    from prefect import task

    from flows.common.flow import our_flow

    @task
    def inner():
        return 1

    @task
    def outer():
        inner()
        raise InputError("stopped")

    state = our_flow("nested")(lambda: outer.submit().result())(return_state=True)

    def both_ended():
        states = sorted(run["state_name"] for run in server("task_runs", state))
        return "Failed" in states and len(states) == 2 and states

    assert until(both_ended, 60) == ["Completed", "Failed"]


def test_a_comparison_is_named_after_its_refs(server, tmp_path):
    from flows.comparing import compare

    probe = repository(tmp_path / "mine")
    state = compare("main", "no/{such}", probe=[str(probe)], results=str(tmp_path), return_state=True)
    assert state.is_failed()
    assert [run["name"] for run in server("flow_runs", state)] == ["main → no/{such}"]
