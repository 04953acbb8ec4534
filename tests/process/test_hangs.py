"""The hang protocol on `cpu`, with real workers that are really stuck."""

import os
import shlex
import shutil
import subprocess
import sys
import time
import uuid

import pytest
from support import PROBES
from support.processes import MARK, marked

from tt_sceneseg.hardware import locks
from tt_sceneseg.hardware.target import RESET_VARIABLE, Card, choose_target
from tt_sceneseg.harness import supervisor
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.worker.messages import FaultKind, Job, Probe, Request, Step

TROUBLE = PROBES / "trouble.py"


@pytest.fixture
def trouble(night, tmp_path, monkeypatch):
    """While the file `dead` exists, no worker can start: that is this test's dead card."""
    mark = uuid.uuid4().hex
    site = tmp_path / "site"
    site.mkdir()
    is_worker = "'/worker-' in os.getcwd() and 'tt_sceneseg.worker.main' in sys.orig_argv[:4]"
    dies = f"{is_worker} and os.path.exists({str(tmp_path / 'dead')!r})"
    (site / "sitecustomize.py").write_text(f"import os, sys\nif {dies}:\n    os._exit(7)\n")

    def trouble(cases, reset=None, **parameters):
        for name, value in {"TROUBLE": cases, "TROUBLE_DIR": tmp_path, MARK: mark}.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        if reset:
            monkeypatch.setenv(
                RESET_VARIABLE, shlex.join(["sh", "-c", f"cd {tmp_path}; echo {{device}} >> resets; {reset}"])
            )
        outcome = night(TROUBLE, **parameters)
        assert not marked(mark)
        return outcome

    return trouble


def test_a_worker_stuck_in_native_code_is_killed_recorded_and_retried(trouble, tmp_path):
    status, rows, attempts = trouble("fine,hang_once,after", reset="true", timeout=15, device=3)
    assert status == 0 and set(rows["status"]) == {"passed"}
    assert rows["attempts"].to_dict() == {key: 1 + (key == ("hang_once", "kernel")) for key in rows.index}
    (hang,) = attempts[attempts["outcome"] != "passed"].itertuples()
    assert (hang.outcome, hang.stage, hang.recovery) == ("hang", "kernel: set-up", "reset exited with 0; healthy")
    assert "stuck_in_native_code" in (tmp_path / "results" / hang.evidence / "stack.txt").read_text()
    assert (tmp_path / "resets").read_text() == "3\n"
    assert list(attempts.loc[attempts["watcher"], "case"]) == ["fine", "fine"]
    report = (tmp_path / "results" / "report.html").read_text()
    assert "1 flaky" in report and "stuck_in_native_code" in report


@pytest.mark.system
def test_a_stopped_worker_is_a_hang_and_a_hung_smallest_case_holds_the_others_back(trouble, tmp_path):
    status, rows, _attempts = trouble("stop,after", timeout=15, retries=0)
    assert status == 3
    assert list(rows["status"]) == ["passed", "hung", "not_run", "not_run"]
    assert "smallest cases did not pass (stop kernel: hung)" in rows.loc[("after", "stock"), "reason"]
    assert rows.loc[("stop", "kernel"), ["time", "max_abs_err", "check_accuracy"]].isna().all()
    assert "trouble.py" in (tmp_path / "results" / rows.loc[("stop", "kernel"), "evidence"] / "stack.txt").read_text()


def test_outcomes_are_told_apart_and_a_wrong_result_is_never_retried(trouble, tmp_path):
    status, rows, attempts = trouble("fine,abort_once,wrong,shape,limit,after")
    assert status == 1
    kernel = rows.xs("kernel", level="variant")
    assert list(kernel["status"]) == ["passed", "passed", "failed", "failed", "unsupported", "passed"]
    assert list(kernel["attempts"]) == [1, 2, 1, 1, 1, 1]
    not_passed = [outcome for outcome in attempts["outcome"] if outcome != "passed"]
    assert not_passed == ["crash", "wrong_result", "wrong_result", "unsupported"]
    assert "SIGABRT" in attempts.loc[attempts["outcome"] == "crash", "reason"].item()
    assert kernel.loc["shape", "reason"] == "the output has shape (1, 4, 8), and reference() (1, 1, 4, 8)"
    wrong = kernel.loc["wrong"]
    assert wrong["failed_check"] == "accuracy" and "worst at row" in wrong["reason"]
    assert f"--probe {TROUBLE} --case wrong --seed 0" in wrong["reproduce"]
    assert all((tmp_path / "results" / wrong[name]).is_file() for name in ("evidence", "picture"))


def test_a_reset_that_lies_is_not_believed_and_the_run_ends(trouble, tmp_path):
    status, rows, attempts = trouble("fine,brick,after", reset="exit 0")
    assert status == 3 and list(rows["status"]) == ["passed", "passed", "not_run", "crashed", "not_run", "not_run"]
    assert "stayed dead after 3 resets" in rows.loc[("after", "kernel"), "reason"]
    assert len((tmp_path / "resets").read_text().split()) == 3
    assert attempts["attempt"].max() == 1


def test_a_reset_that_hangs_or_fails_is_judged_by_the_cards_health(trouble, monkeypatch):
    monkeypatch.setattr(supervisor, "RESET_S", 1)
    status, _rows, attempts = trouble("brick_once", reset='[ "$(wc -l < resets)" = 1 ] && sleep 300; rm dead; exit 1')
    assert status == 0
    recovery = attempts["recovery"].dropna().item()
    assert recovery.startswith("reset killed after 1 s; not healthy") and recovery.endswith(
        "reset exited with 1; healthy"
    )


def test_a_card_that_will_not_open_is_not_blamed_on_a_kernel(trouble, tmp_path):
    (tmp_path / "dead").touch()
    status, rows, attempts = trouble("fine,after")
    assert status == 3 and set(rows["status"]) == {"not_run"}
    assert list(attempts["outcome"]) == ["open_failed"]


def test_a_baseline_that_trips_the_watcher_is_recorded_and_run_again_without_it(trouble):
    status, rows, attempts = trouble("stocktrip_once,trip", retries=0)
    assert status == 3 and list(rows["status"]) == ["passed", "passed", "passed", "crashed"]
    assert "tripped the watcher" in rows.loc[("stocktrip_once", "stock"), "note"]
    assert list(attempts.loc[attempts["outcome"] == "crash", "variant"]) == ["stock", "kernel"]


def test_only_the_watcher_pass_has_the_watcher(monkeypatch):
    monkeypatch.setenv("TT_METAL_WATCHER", "0")
    assert "TT_METAL_WATCHER" not in Card().environment(watcher=False)
    monkeypatch.delenv("TT_METAL_WATCHER")
    assert Card().environment(watcher=True)["TT_METAL_WATCHER"] == "2"


def test_the_second_user_waits_says_for_whom_and_gets_the_card_when_the_holder_dies():
    hold = """
from tt_sceneseg.hardware import locks
lock = locks.lock("card5", "my_script.py", print)
print(flush=True)
input()
"""
    heard = []
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        locks.lock("card5", "a test", lambda text: (heard.append(text), holder.kill())).close()
    assert len(heard) == 1 and f"my_script.py (pid {holder.pid}," in heard[0]


@pytest.mark.parametrize(("program", "hangs"), [("riscv-tt-elf-g++", False), ("other", True)])
def test_compiling_is_not_a_hang(tmp_path, context, program, hangs):
    (tmp_path / program).symlink_to(shutil.which("sleep"))
    (tmp_path / "p.py").write_text(f"import subprocess\nsubprocess.run([{str(tmp_path / program)!r}, '5'])\n")
    with WorkerProcess(os.environ, tmp_path) as worker:
        worker.ask(("move", tmp_path), time.monotonic() + 60)
        message = ("list_cases", Card(), context, Probe("p", str(tmp_path / "p.py")))
        reply = worker.ask(message, time.monotonic() + 3, compiling_s=60)
    assert (reply.result.kind is FaultKind.HANG) == hangs


def test_a_case_that_takes_hours_is_given_hours_unless_the_user_sets_a_limit(tmp_path):
    request = Request(Job(Probe("network", "network"), "whole_frame", {}, takes_hours=True), Step.EXECUTE, ())

    def limit(timeout):
        with supervisor.Supervisor(choose_target("cpu"), None, tmp_path, timeout, print) as supervising:
            return supervising.seconds_for(request)

    assert limit(None) >= 2 * 3600
    assert limit(5) == 5
