"""What a case keeps when its run is stopped in the middle of it, and then resumed."""

import os
import signal

import pytest
from support.probe_files import probe_file

from tt_sceneseg.results import load

HELPERS = """
import signal
HERE = Path(__file__).parent

def count(name):
    with (HERE / name).open("a") as tally:
        tally.write("x")
    return (HERE / name).stat().st_size

def hang_until_the_run_is_stopped():
    os.kill(int(os.environ["RUN_PID"]), signal.SIGUSR2)
    time.sleep(60)
"""
WRONG_AND_THEN_STUCK = """
def failure_is_on_the_disk():
    import pyarrow.parquet
    (path,) = HERE.glob("results/cases/*Z-*.parquet")
    return "failed" in pyarrow.parquet.ParquetFile(path).read()["status"].to_pylist()

class Racy(Double):
    def kernel(self, backend):
        def call(x):
            if count("calls") == 2:
                while not failure_is_on_the_disk():
                    time.sleep(0.1)
                hang_until_the_run_is_stopped()
            return 3 * x

        return call if count("set-ups") == 1 else lambda x: x + x
"""
CRASHES_AND_THEN_STUCK = """
class Shaky(Double):
    smallest = True
    stock = None

    def checks(self, trial):
        count(f"{trial.variant}-checked")
        return []

    @variant()
    def other(self, backend):
        set_ups = count("set-ups")  # the first is the watcher's
        if set_ups == 2:
            os.abort()
        if set_ups == 3:
            hang_until_the_run_is_stopped()
        return lambda x: x + x
"""


@pytest.fixture
def stopped(night, tmp_path, monkeypatch):
    """Run a probe that has this process interrupted, as Ctrl-C does. Gives the rows that are left, by variant."""

    def stopped(body):
        with pytest.raises(KeyboardInterrupt):
            night(probe_file(tmp_path / "p.py", HELPERS + body), timeout=120)
        return load(tmp_path / "results").set_index("variant")

    monkeypatch.setenv("RUN_PID", str(os.getpid()))
    usual_handler = signal.signal(signal.SIGUSR2, signal.default_int_handler)
    yield stopped
    signal.signal(signal.SIGUSR2, usual_handler)


def test_a_wrong_result_outlasts_a_stop_while_its_attempt_hangs(stopped, night):
    kernel = stopped(WRONG_AND_THEN_STUCK).loc["kernel"]
    assert (kernel["status"], kernel["failed_check"]) == ("failed", "accuracy")
    status, rows, attempts = night(resume=kernel["run_id"])
    assert (status, list(rows["status"])) == (1, ["passed", "failed"])
    assert list(attempts.loc[attempts["variant"] == "kernel", "outcome"]) == ["wrong_result"]


def test_a_stopped_case_keeps_its_checked_variants_and_its_crash_makes_it_flaky(stopped, night, tmp_path):
    kernel = stopped(CRASHES_AND_THEN_STUCK).loc["kernel"]
    assert kernel["check_edges"] and kernel["max_abs_err"] == 0
    assert kernel["reason"] == "it passed its checks, and the run ended before it was timed"
    times_checked = (tmp_path / "kernel-checked").read_text()

    status, rows, _ = night(resume=kernel["run_id"])
    assert status == 0 and rows["time"].notna().all() and rows["check_edges"].all()
    assert rows["attempts"].to_dict() == {("Shaky", "kernel"): 1, ("Shaky", "other"): 2}
    assert (tmp_path / "kernel-checked").read_text() == times_checked
    assert "1 flaky" in (tmp_path / "results" / "report.html").read_text()
