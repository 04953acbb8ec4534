import os

import pytest

from tt_sceneseg.hardware.target.with_ttnn import GRID


@pytest.fixture
def simulator(request, monkeypatch):
    """Make ttnn open the simulator that the test's marker names."""
    if request.node.get_closest_marker("wolfpine"):
        from framework.sim import simulator_dir

        monkeypatch.setenv("TT_METAL_SIMULATOR", str(simulator_dir("blackhole")))
        monkeypatch.setenv(GRID, "1,1")
    else:
        monkeypatch.setenv("TT_METAL_SIMULATOR", os.environ["TESTS_TTSIM"])
