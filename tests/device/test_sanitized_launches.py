"""`tt-sceneseg sanitize` on a program that knows nothing of us."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.processes import COMMAND
from support.simulators import BOTH

SCRIPTS = Path(__file__).with_name("scripts")
DOUBLING = [sys.executable, SCRIPTS / "doubling.py"]
TESTS = """
import sys
sys.path.insert(0, {scripts!r})
import pytest, ttnn
from doubling import double, first_column, ones

@pytest.fixture(scope="module")
def device():
    device = ttnn.open_device(device_id=0)
    yield device
    ttnn.close_device(device)

@pytest.mark.parametrize("defines", [[], [("NO_READ_BARRIER", "1")]], ids=["right", "racy"])
def test_once(device, defines):
    assert first_column(double(ones(device), defines=defines)) == [2] * 6

def test_racy_again(device):
    double(ones(device), defines=[("NO_READ_BARRIER", "1")])
"""


@pytest.fixture
def sanitize(simulator, tmp_path):
    def sanitize(*command, flags=()):
        words = [*COMMAND, "sanitize", "--junit", "found.xml", *flags, "--", *map(str, command)]
        run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        run.junit = ElementTree.parse(tmp_path / "found.xml")
        return run

    return sanitize


def place_of(file, code):
    lines = (SCRIPTS / file).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if code in line]
    return f"{SCRIPTS / file}:{number}"


@pytest.mark.parametrize("_", BOTH)
def test_a_right_script_keeps_its_results_its_output_and_its_status(_, sanitize):
    run = sanitize(*DOUBLING, 7)
    assert run.returncode == 7, run.stderr
    assert "rows: [4, 4, 4, 4, 4, 4] programs: 1\n" in run.stdout and "sanitize" not in run.stdout
    assert "sanitize: no race in 2 launches; 0 could not be followed." in run.stderr
    assert "makes 12 transfers with 3,072 bytes of DRAM" in run.stderr


@pytest.mark.parametrize("_", BOTH)
def test_a_racy_script_fails_with_its_lines(_, sanitize):
    run = sanitize(*DOUBLING, "NO_READ_BARRIER")
    assert run.returncode == 1 and "rows: [4, 4, 4, 4, 4, 4]" in run.stdout, run.stderr
    push, read = place_of("reader.cpp", "push_back"), place_of("include/rows.h", "noc_async_read(")
    (failure,) = run.junit.findall(".//failure")
    assert failure.get("message").startswith(
        f"the reader kernel on core (0,0) pushes circular buffer 3 at {push} before the read at {read} has landed"
    )
    assert run.stderr.count("Race: ") == 1 and "doubling.py, and 1 time more" in run.stderr


@pytest.mark.ttsim
def test_data_that_is_used_through_a_pointer_too_early_is_found(sanitize):
    run = sanitize(*DOUBLING, "LATE_READ_BARRIER")
    assert run.returncode == 1 and "rows: [4, 4, 4, 4, 4, 4]" in run.stdout, run.stderr
    assert f"data is used before its read at {place_of('include/rows.h', 'noc_async_read(')} has landed" in run.stderr


@pytest.mark.ttsim
def test_a_tensor_that_is_updated_and_not_listed_is_updated_once(sanitize):
    run = sanitize(*DOUBLING, "unlisted")
    assert run.returncode == 0 and "rows: [8, 8, 8, 8, 8, 8]" in run.stdout, run.stderr
    assert "Not followed, 1 launch: it may update memory that is not in its list of tensors" in run.stderr


@pytest.mark.ttsim
def test_launches_inside_a_trace_are_checked_and_run_as_often_as_it_is_replayed(sanitize):
    run = sanitize(*DOUBLING, "trace")
    assert run.returncode == 0 and "rows: [64, 64, 16, 16, 16, 16] programs: 1" in run.stdout, run.stderr
    assert "no race in 4 launches; 0 could not be followed" in run.stderr and "1,024 bytes of DRAM" in run.stderr


@pytest.mark.ttsim
def test_a_race_of_several_tests_is_told_once_with_the_first(sanitize, tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS.format(scripts=str(SCRIPTS)))
    run = sanitize(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_mine.py")
    assert run.returncode == 1 and "3 passed" in run.stdout, run.stderr
    outcomes = {case.get("classname"): [child.tag for child in case] for case in run.junit.iter("testcase")}
    assert outcomes == {
        "test_mine.py::test_once[right]": [],
        "test_mine.py::test_once[racy]": ["failure"],
        "test_mine.py::test_racy_again": ["skipped"],
    }


@pytest.mark.ttsim
def test_a_hang_is_ended_and_named_and_the_device_is_reset(sanitize, tmp_path, monkeypatch):
    monkeypatch.setenv("TT_SCENESEG_RESET_COMMAND", f"touch {tmp_path / 'reset'}")
    run = sanitize(*DOUBLING, "WAIT_FOR_ONE_MORE", flags=["--timeout", "20"])
    assert run.returncode == 3 and (tmp_path / "reset").exists(), run.stderr
    (error,) = run.junit.findall(".//error")
    assert f"the writer waits at {SCRIPTS / 'writer.cpp'}:13: buffer.wait_front(1)" in error.get("message")
    assert error.get("message").endswith("healthy.")
