"""What a command leaves behind, however it ends: the files for CI, a check's results, and the way to resume."""

import shlex
import signal
import subprocess

import pandas as pd
import pytest
from junitparser import JUnitXml
from support.probe_files import probe_file
from support.processes import COMMAND, until
from typer.testing import CliRunner

from flows.cli import app, direct
from flows.common import display
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results import load

FILES_FOR_CI = ["--junit", "j.xml", "--markdown", "s.md"]
WAITS = """
class Waits(Double):
    def kernel(self, backend):
        Path(__file__).with_name("waiting").touch()
        time.sleep(600)
"""


@pytest.fixture
def earlier_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.md").write_text("## PASSED: 1 passed")
    (tmp_path / "j.xml").write_text('<testsuites failures="0" errors="0"/>')


def assert_unfinished(folder, cause):
    summary = (folder / "s.md").read_text()
    (test,) = [test for suite in JUnitXml.fromfile(str(folder / "j.xml")) for test in suite]
    assert "PASSED" not in summary
    assert not test.is_passed
    assert cause in test.result[0].text


@pytest.mark.usefixtures("earlier_pass")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["check", "--probe", "sea"], "unknown probe"),
        (["check", "--backend", "cuda"], "cuda"),
        (["check", "--no-such-flag"], "no-such-flag"),
        (["run", "--timeout", "0"], "timeout must be"),
        (["run", "--seed", "many"], "--seed"),
        (["compare"], "base"),
        (["compare", "main", "--probe", "gone.py"], "git"),
    ],
)
def test_bad_input_leaves_no_earlier_pass(words, cause, tmp_path):
    assert CliRunner().invoke(app, [*words, *FILES_FOR_CI]).exit_code == 2
    assert_unfinished(tmp_path, cause)


@pytest.mark.usefixtures("earlier_pass")
@pytest.mark.parametrize(("stop", "cause"), [(signal.SIGTERM, "stopped"), (signal.SIGKILL, "killed")])
def test_a_signal_leaves_no_earlier_pass(stop, cause, tmp_path):
    probe = probe_file(tmp_path / "p.py", WAITS)
    words = ["check", "--backend", "cpu", "--probe", probe, "--results", tmp_path, *FILES_FOR_CI]
    with subprocess.Popen([*COMMAND, *words]) as check:
        until((tmp_path / "waiting").exists)
        check.send_signal(stop)
    assert check.returncode != 0
    assert_unfinished(tmp_path, cause)


def test_a_check_goes_on_when_the_reader_of_its_output_has_gone(tmp_path):
    words = ["check", "--backend", "cpu", "--probe", probe_file(tmp_path / "p.py"), "--markdown", tmp_path / "s.md"]
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as check:
        check.stdout.close()
        complaints = check.stderr.read()
    assert check.returncode == 0, complaints
    assert "Traceback" not in complaints
    assert "PASSED" in (tmp_path / "s.md").read_text()


def test_a_check_keeps_its_results_where_it_is_told_and_joins_no_history(tmp_path):
    words = ["check", "--backend", "cpu", "--probe", str(probe_file(tmp_path / "p.py")), "--results", str(tmp_path)]
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0, result.output
    assert set(pd.read_parquet(tmp_path / "checks" / "cases")["status"]) == {"passed"}
    assert "PASSED" in (tmp_path / "checks" / "report.html").read_text()
    assert f"Results: {tmp_path}/checks/cases/" in result.output
    assert not (tmp_path / "cases").exists()


def test_a_stopped_run_gives_a_command_that_finishes_it(tmp_path, monkeypatch, capsys):
    def press_ctrl_c(*_):
        raise KeyboardInterrupt

    probe = probe_file(tmp_path / "p.py", "class First(Double): pass\nclass Second(Double): pass")
    results = tmp_path / "my results"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(display.Progress, "advance", press_ctrl_c)
        direct.run(Options(backend="cpu", probe=[str(probe)], results=str(results)))

    *_, purpose, command = capsys.readouterr().out.splitlines()
    run_id = load(results)["run_id"].iloc[0]
    assert purpose == "To finish this run:"
    assert shlex.split(command) == ["tt-sceneseg", "run", "--resume", run_id, "--results", str(results)]
