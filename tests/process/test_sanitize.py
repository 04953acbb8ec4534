"""`tt-sceneseg sanitize` around commands that launch nothing. tests/device has those that do."""

import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.processes import COMMAND

# It tells of a race and a gap as the sanitizer would, and then goes on as its argument says.
TELLING = """
import os, sys, time
from pathlib import Path
from tt_sceneseg.sanitize import journal, start
from tt_sceneseg.sanitize.journal import Checked, FoundRace, Origin, Running
folder, origin = Path(os.environ[start.FOLDER_VARIABLE]), Origin("test_a", "a.py:3")
for _ in range(2):
    journal.append(folder, Checked(origin, gap="it is \\x1b[31mtoo large"))
exec(sys.argv[1])
print("told", flush=True)
time.sleep(60)
"""


def words(tmp_path, *command, flags=()):
    return [*COMMAND, "sanitize", "--junit", tmp_path / "found.xml", *flags, "--", *command]


def outcomes(tmp_path):
    return [child.tag for case in ElementTree.parse(tmp_path / "found.xml").iter("testcase") for child in case]


def test_a_command_keeps_its_streams_its_flags_its_status_and_its_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.MINE = 'mine'")
    script = "import sys; print(input(), MINE, *sys.argv[1:]); print('x' * 9_000_000); sys.exit(5)"
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with (tmp_path / "out").open("w") as out:
        run = subprocess.run(
            words(tmp_path, sys.executable, "-c", script, "--junit", "--help"),
            input="typed",
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": path},
        )
    assert (tmp_path / "out").read_text() == f"typed mine --junit --help\n{'x' * 9_000_000}\n"
    assert run.returncode == 5 and "nothing was checked" in run.stderr and outcomes(tmp_path) == ["error"]


def test_a_command_that_does_not_exist_is_named(tmp_path):
    run = subprocess.run(words(tmp_path, "no-such-command"), capture_output=True, text=True)
    assert run.returncode == 2 and "there is no command 'no-such-command'" in run.stderr
    assert outcomes(tmp_path) == ["error"]


@pytest.mark.parametrize(
    ("delays", "status", "told"),
    [("", 3, "The device hung in the launch at a.py:3"), ("reads are late", 1, "the launch hangs when reads are late")],
)
def test_a_run_that_never_ends_is_a_hang_and_with_delays_a_race(delays, status, told, tmp_path):
    command = [sys.executable, "-c", TELLING, f"journal.append(folder, Running(origin, {delays!r}))"]
    run = subprocess.run(words(tmp_path, *command, flags=["--timeout", "0.5"]), capture_output=True, text=True)
    assert run.returncode == status and told in run.stderr
    assert run.stderr.count("Not followed, 2 launches: it is ") == 1 and "\x1b" not in run.stderr


def test_what_was_found_is_told_when_it_is_stopped(tmp_path):
    race = "journal.append(folder, Checked(origin, [FoundRace('one', 'it pushes too early')])); time.sleep(0.6)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words(tmp_path, sys.executable, "-c", TELLING, race), **pipes) as process:
        assert process.stdout.readline() == "told\n"
        process.send_signal(signal.SIGTERM)
        assert "Race: it pushes too early" in process.communicate(timeout=30)[1]
    assert process.returncode == 1 and outcomes(tmp_path) == ["failure", "error"]
