"""What the tests on a simulator have in common."""

import sys

import pytest

from tt_sceneseg.system.guard import Guarded

BOTH = [pytest.param("wolfpine", marks=pytest.mark.wolfpine), pytest.param("ttsim", marks=pytest.mark.ttsim)]


def python(folder, *arguments, seconds=900):
    """Run Python in this folder, require that it exits with 0, and return its output."""
    process = Guarded([sys.executable, *map(str, arguments)], folder / "log", cwd=folder)
    try:
        status = process.wait(seconds)
    finally:
        process.stop()
    assert status == 0, (folder / "log").read_text()[-3000:]
    return (folder / "log").read_text()
