"""`check --watch` on `cpu`: what it notices, what it keeps, what it survives, and how it ends."""

import os
import py_compile
import re
import shutil
import signal
import time

import pytest
from support import ROOT
from support.probe_files import probe_file
from support.processes import until
from support.watching import FIRST_VERDICT, WAITING, Watching, edit, save
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.hardware import locks
from tt_sceneseg.results import load
from tt_sceneseg.system.guard import Guarded

LOG = """
HERE = Path(__file__).parent

def log(what):
    with open(HERE / "log.txt", "a") as stream:
        print(os.getpid(), what, file=stream)
"""
# The kernel is right as long as its helper, a header of its C++ and its table all say 1. Each set-up is logged.
MINE = """
import helpers.factors
from tt_sceneseg.probes import source

class First(Double):
    def stock(self, backend):
        log("stock")
        return lambda x: x * 2

    def kernel(self, backend):
        log("kernel")
        gain = float(source(HERE.parent / "far" / "kernel.cpp").split("GAIN")[1].split()[0])
        factor = helpers.factors.FACTOR * gain * float((HERE / "table.txt").read_text())
        return lambda x: (x + x) * factor
"""
SLOW = """
class Slow(Double):
    def kernel(self, backend):
        log("kernel")

        def call(x):
            Path(__file__).with_name("running").touch()
            time.sleep(SECONDS)
            return x + x
        return call

SECONDS = 1
"""


@pytest.fixture
def probe(tmp_path):
    path = probe_file(tmp_path / "mine" / "p.py", LOG + MINE)
    for name, text in {
        "mine/helpers/factors.py": "FACTOR = 1\n",
        "mine/table.txt": "1\n",
        "far/kernel.cpp": '#include "deep/gain.h"\n',
        "far/deep/gain.h": "#define GAIN 1\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return path


def watching(tmp_path, probe, *flags):
    return Watching(tmp_path, "--backend", "cpu", "--probe", probe, *flags)


def logged(probe):
    """Give the worker's process id and the variant, for each set-up so far."""
    return [tuple(line.split()) for line in probe.with_name("log.txt").read_text().splitlines()]


def workers(probe):
    return len({pid for pid, _variant in logged(probe)})


def assert_passes(said, rows=2):
    assert "accuracy passed" in said and f"PASSED: {rows} passed" in said, said


def assert_fails(said):
    assert "kernel: accuracy FAILED: error" in said and "\nFAILED: 1 failed" in said, said


def test_every_kind_of_edit_reaches_one_worker(probe, tmp_path):
    helper = probe.parent / "helpers" / "factors.py"
    summary = probe.with_name("summary.md")
    with watching(tmp_path, probe, "--markdown", summary, "--results", probe.parent) as watch:
        assert_passes(watch.round())
        assert [variant for _pid, variant in logged(probe)] == ["kernel", "stock", "kernel"]
        assert "PASSED" in summary.read_text()
        assert watch.is_silent_for(1), "its own files, or the probe's log, woke it"

        for path in (tmp_path / "far" / "deep" / "gain.h", probe.with_name("table.txt")):
            edit(path, "1", "3")
            said = watch.round()
            assert_fails(said)
            assert f"after a save of {path.name}" in said and "FAILED" in summary.read_text()
            edit(path, "3", "1")
            assert_passes(watch.round())

        # By its size and its time, Python would take this edit for the text that it has bytecode of.
        py_compile.compile(helper, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        times = (helper.stat().st_atime_ns, helper.stat().st_mtime_ns)
        draft = tmp_path / "draft"
        draft.write_text("FACTOR = 3\n")
        os.utime(draft, ns=times)
        draft.replace(helper)
        assert_fails(watch.round())

        save(helper, "FACTOR = (\n")
        assert re.search(r"error: probe \S+ failed to load at line \d+: SyntaxError.*factors.py", watch.round())
        assert "SyntaxError" in summary.read_text()
        helper.unlink()
        assert "ModuleNotFoundError" in watch.round()
        helper.write_text("")  # in two parts, as a slow editor does
        time.sleep(0.1)
        helper.write_text("FACTOR = 1\n")
        assert_passes(watch.round())

        edit(probe, "helpers.factors.FACTOR", "undefined")
        assert "First kernel: error: NameError" in watch.round()
        edit(probe, "undefined", "1")
        edit(probe, "class First(Double):", "class Added(Double): pass\nclass Renamed(Double):")
        said = watch.round()
        assert_passes(said, rows=4)
        assert "Added" in said and "Renamed" in said and "First" not in said

        edit(probe.with_name("table.txt"), "1", "3")
        assert "p Renamed kernel: accuracy FAILED" in watch.round(), "the case that reads the file comes first"
        assert workers(probe) == 1
        assert watch.stop() == 1
    assert set(load(probe.parent / "checks")["status"]) >= {"passed", "failed"}


def test_a_watch_draws_sizes_and_gives_its_first_verdict_on_one(probe, tmp_path):
    probe.write_text(probe.read_text() + "\ndef scan(context, size):\n    size('rows', 1, 9)\n    return First()\n")
    with watching(tmp_path, probe, "--scan", 2, "--case", "scan") as watch:
        said = watch.round()
        assert re.search(r"rows=\d kernel: accuracy passed", said) and "[1/1] p scan" in said and "PASSED" in said
        edit(probe.with_name("table.txt"), "1", "3")
        assert "accuracy FAILED" in watch.round()
        assert watch.stop() == 1


def test_a_save_abandons_the_round_even_if_it_hangs(tmp_path):
    probe = probe_file(tmp_path / "p.py", LOG + SLOW)
    running = probe.with_name("running")
    with watching(tmp_path, probe, "--junit", "j.xml") as watch:
        watch.until("Backend cpu")  # all the checks of this kernel would take a minute
        running.unlink()
        until(running.exists)
        edit(probe, "SECONDS = 1", "SECONDS = 0")
        assert "Round 1 is abandoned" in watch.until(FIRST_VERDICT)
        assert "PASSED: 2 passed" in watch.round()
        assert workers(probe) == 1

        running.unlink()
        edit(probe, "SECONDS = 0", "SECONDS = 600")
        until(running.exists)
        assert "did not finish" in (tmp_path / "j.xml").read_text()
        edit(probe, "SECONDS = 600", "SECONDS = 0")
        watch.until("is replaced")
        assert_passes(watch.round())

        running.unlink()
        edit(probe, "SECONDS = 0", "SECONDS = 600")
        until(running.exists)
        assert watch.stop(signal.SIGTERM) == 3, "the pass of an earlier round is not that of these files"
    assert "it was stopped" in (tmp_path / "j.xml").read_text()


@pytest.mark.long
def test_a_hang_and_a_crash_get_the_usual_protocol(probe, tmp_path, monkeypatch):
    monkeypatch.setenv("TT_SCENESEG_RESET_COMMAND", f"sh -c 'echo reset >> {tmp_path}/resets'")
    edit(probe, 'log("kernel")', "time.sleep(600)")
    with watching(tmp_path, probe, "--timeout", "20", "--retries", "0") as watch:
        said = watch.round()
        assert "First kernel: hang: no answer" in said and "NOT ALL MEASURED: 1 hung, 1 passed" in said
        assert (tmp_path / "resets").read_text() == "reset\n"
        edit(probe, "time.sleep(600)", "os.abort()")
        assert "NOT ALL MEASURED: 1 crashed, 1 passed" in watch.round()
        edit(probe, "os.abort()", "pass")
        assert_passes(watch.round())
        assert watch.stop() == 0


@pytest.mark.long
def test_with_the_watcher_every_check_runs_and_nothing_is_timed(probe, tmp_path):
    with watching(tmp_path, probe, "--watcher", "--results", "results") as watch:
        assert_passes(watch.round())
    rows = load(tmp_path / "results" / "checks")
    assert rows["check_edges"].all(skipna=False) and rows["time"].isna().all()


@pytest.mark.long
def test_a_patch_does_not_outlive_its_probe(probe, tmp_path):
    patch = "np.BONUS = 3\n"
    probe.write_text(probe.read_text().replace("* factor", '* getattr(np, "BONUS", 1)') + patch)
    with watching(tmp_path, probe) as watch:
        assert_fails(watch.round())
        edit(probe, patch, "")
        assert_passes(watch.round())


@pytest.mark.long
def test_two_probe_files_keep_their_helpers_apart_in_one_worker(probe, tmp_path):
    shutil.copytree(probe.parent, tmp_path / "other")
    other = (tmp_path / "other" / "p.py").rename(tmp_path / "other" / "q.py")
    with watching(tmp_path, probe, "--probe", other) as watch:
        assert_passes(watch.round(), rows=4)
        edit(other.parent / "helpers" / "factors.py", "1", "3")
        said = watch.round()
        assert "q First kernel: accuracy FAILED" in said and "FAILED: 1 failed, 3 passed" in said
        assert {pid for pid, _variant in logged(probe)} == {pid for pid, _variant in logged(other)}


@pytest.mark.long
def test_an_idle_watch_gives_the_device_to_whoever_waits(probe, tmp_path):
    with watching(tmp_path, probe) as watch:
        watch.round()
        deadline = time.monotonic() + 60

        def not_for_ever():
            assert time.monotonic() < deadline

        with locks.lock("cpu0", "a night", print, not_for_ever):
            watch.until("The device is free")
            edit(probe.with_name("table.txt"), "1", "3")
            watch.until("Waiting for cpu0, which is held by a night")
        assert_fails(watch.round())


@pytest.mark.long
@pytest.mark.usefixtures("context")
def test_edits_to_the_package_itself(tmp_path, monkeypatch):
    for package in ("tt_sceneseg", "flows"):
        shutil.copytree(ROOT / package, tmp_path / package)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    kernel = tmp_path / "tt_sceneseg" / "tt" / "se" / "kernel.py"
    backend = tmp_path / "tt_sceneseg" / "backends" / "torch_cpu.py"
    wrong = "\nright = SEKernel.on_torch\nSEKernel.on_torch = lambda *given: 2 * right(*given)\n"
    flags = ["--case", "c96_s4", "--variant", "kernel", "--weights", "seeded", "--results", "results"]

    def workers():
        return len(list(tmp_path.glob("results/checks/runs/watch-*/worker-*")))

    with watching(tmp_path, "se", *flags) as watch:
        assert "PASSED" in watch.round()
        save(kernel, kernel.read_text() + wrong)
        assert "se c96_s4 kernel: accuracy FAILED" in watch.round()
        edit(kernel, wrong, "")
        assert "PASSED" in watch.round()
        assert workers() == 1

        save(backend, backend.read_text() + "\nTorchBackend.soil = None\n")  # the worker itself is made of this file
        assert "kernel: error: TypeError" in watch.until(WAITING)
        assert workers() == 2


def test_a_compiler_that_was_ended_no_longer_counts_as_running(tmp_path):
    """`tail` stands for a compiler whose parent was ended first. While one runs, no time limit expires."""
    command = Guarded(["sh", "-c", "(tail -f /dev/null &); exec sleep 600"], tmp_path / "log")
    try:
        until(lambda: sorted(command.descendants()) == ["sleep", "tail"], 60)
        command.end_descendants(("tail",))
        until(lambda: command.descendants() == ["sleep"], 10)
    finally:
        command.stop()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--ref", "main"], "--watch and --ref"),
        (["--devices", "0,1"], "--watch and --devices"),
        (["--probe", "missing.py"], "does not exist"),
    ],
)
def test_what_no_save_could_mend_is_refused(flags, complaint):
    result = CliRunner().invoke(app, ["check", "--watch", "--backend", "cpu", *flags])
    assert result.exit_code == 2 and complaint in result.output
