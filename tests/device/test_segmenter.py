"""`Segmenter` and its parts on ttsim."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.simulators import python

from tt_sceneseg.hardware.target import SIMULATOR
from tt_sceneseg.hardware.target.simulators import downloaded_ttsim


@pytest.mark.ttsim
def test_each_replay_follows_its_own_frame(simulator, tmp_path):
    python(tmp_path, Path(__file__).with_name("replayed.py"))
    saved = np.load(tmp_path / "classes.npz")
    np.testing.assert_array_equal(saved["replayed"], saved["direct"])
    assert len({classes.tobytes() for classes in saved["replayed"]}) == 3


@pytest.mark.ttsim
def test_a_process_opens_the_downloaded_simulator_twice_and_then_no_other(simulator, tmp_path, monkeypatch):
    library = Path(os.environ[SIMULATOR])
    monkeypatch.delenv(SIMULATOR)
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "home"))
    downloaded_ttsim().parent.parent.mkdir(parents=True)
    downloaded_ttsim().parent.symlink_to(library.parent)
    said = python(tmp_path, Path(__file__).with_name("segmenters_in_turn.py"), library)
    assert said.count("classes [7], and the variable is None") == 2
    assert f"ttnn keeps {downloaded_ttsim()} until this process ends, so {library} needs a process" in said


@pytest.mark.ttsim
def test_the_nights_probe_times_the_whole_path(simulator, night):
    status, rows, _attempts = night("segmenter", backend="sim")
    assert status == 0
    assert list(rows["max_abs_err"]) == [0]
