"""Real ttnn on a simulator. The wolfpine tests fail where it is missing; the ttsim ones are skipped."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import EXAMPLES, PROBES

from tt_sceneseg.guard import Guarded

HERE = Path(__file__).parent
EXAMPLE = EXAMPLES / "square.py"
GRID = "TT_METAL_CORE_GRID_OVERRIDE_TODEPRECATE"
BOTH = [pytest.param("wolfpine", marks=pytest.mark.wolfpine), pytest.param("ttsim", marks=pytest.mark.ttsim)]


@pytest.fixture
def simulator(request, monkeypatch):
    if request.node.get_closest_marker("wolfpine"):
        from framework.sim import simulator_dir

        monkeypatch.setenv("TT_METAL_SIMULATOR", str(simulator_dir("blackhole")))
        monkeypatch.setenv(GRID, "1,1")
    else:
        monkeypatch.setenv("TT_METAL_SIMULATOR", os.environ["TESTS_TTSIM"])


def python(folder, *arguments):
    process = Guarded([sys.executable, *map(str, arguments)], folder / "log", cwd=folder)
    try:
        status = process.wait(900)
    finally:
        process.stop()
    assert status == 0, (folder / "log").read_text()[-3000:]
    return (folder / "log").read_text()


@pytest.mark.parametrize("_", BOTH)
@pytest.mark.parametrize(
    ("probe", "first", "second"),
    [("se", 96, 4), ("se", 240, 36), ("stem", 6, 192)],  # one core; two rows, and a half tile; nine tiles on eight
)
def test_the_fused_kernels_against_float64(_, probe, first, second, simulator, tmp_path, monkeypatch):
    monkeypatch.setenv(GRID, "3,1")
    python(tmp_path, HERE / "on_device.py", probe, first, second)
    found = json.loads((tmp_path / "distances.json").read_text())
    assert 1e-6 < found["kernel"] < 1e-3 and found["exact"] < 2e-6 and found["prediction"] < 2e-6


@pytest.mark.parametrize("_", BOTH)
def test_the_guides_example_passes_a_whole_run(_, simulator, night):
    status, rows, _attempts = night(EXAMPLE, backend="sim", smallest=True)
    kernel = rows.loc["7x40", "kernel"]
    assert status == 0 and kernel["programs"] == 1 and kernel["check_padding"] and kernel["check_neighbours"]


@pytest.mark.parametrize("_", BOTH)
def test_a_compile_error_is_named_and_not_retried(_, simulator, night, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "mine")
    reader = tmp_path / "mine" / "kernels" / "square_reader.cpp"
    reader.write_text(reader.read_text().replace("tile < TILES", "tile < TILEZ"))
    status, rows, _attempts = night(tmp_path / "mine" / "square.py", backend="sim", smallest=True)
    kernel = rows.loc["7x40", "kernel"]
    assert (status, kernel["status"], kernel["blame"], kernel["attempts"]) == (3, "error", "kernel", 1)
    assert "square_reader.cpp:4:36: error: 'TILEZ' was not declared" in kernel["reason"][:120]


@pytest.mark.ttsim
def test_a_deadlocked_kernel_is_killed_recorded_and_retried(simulator, night, monkeypatch, tmp_path):
    monkeypatch.setenv("TT_METAL_OPERATION_TIMEOUT_SECONDS", "10")
    status, rows, attempts = night(PROBES / "deadlock.py", EXAMPLE, backend="sim", smallest=True)
    assert status == 3 and list(rows["status"]) == ["passed", "hung", "passed", "passed"]
    hangs = attempts[attempts["outcome"] == "hang"]
    assert list(hangs["attempt"]) == [1, 2] and list(hangs["recovery"]) == ["healthy"] * 2
    assert (tmp_path / "results" / hangs["evidence"].iloc[0] / "generated" / "watcher" / "watcher.log").stat().st_size


@pytest.mark.ttsim
@pytest.mark.parametrize("arguments", [["se_probe.py", "--smallest"], ["stem_probe.py", "--smallest", "--debug"]])
def test_the_hand_run_scripts_work_unchanged(arguments, simulator, shared, tmp_path):
    output = python(tmp_path, shared / "user-scripts" / arguments[0], *arguments[1:])
    assert "ALL OK" in output and output.count(", 0 bad values") == 3 * ("--debug" in arguments)
