"""What a worker does only on a card."""

import subprocess

import psutil
from support.cards import WITHOUT_TTNN

from tt_sceneseg.backends.traces import ticks_of_work
from tt_sceneseg.hardware import card_setup
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.harness.worker_process import WorkerProcess

pytestmark = WITHOUT_TTNN


def test_triage_is_the_wheels_script_with_a_time_limit_and_the_workers_logs(host, tmp_path, monkeypatch):
    script = "import os, time\nprint(os.environ['TT_METAL_LOGS_PATH'], flush=True)\ntime.sleep(60)"
    host.write(tmp_path / "triage/triage.py", script)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setattr(card_setup, "TRIAGE_S", 1)
    with WorkerProcess(choose_target("card").environment(watcher=False), tmp_path / "worker") as worker:
        env = psutil.Process(worker._process._guard.pid).environ()

    command = env["TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"]
    triage = subprocess.run(command, shell=True, env=env, cwd=worker.folder, timeout=30, check=False)
    assert triage.returncode == 124  # as `timeout` gives it
    assert (worker.folder / "triage.txt").read_text().strip() == str(worker.folder)


def test_time_goes_on_over_the_wrap_of_the_low_word():
    assert ticks_of_work([(-30, 7), (-10, 7), (110, 9)]) == 2**32 + 100
