"""The parts of `Segmenter` on ttsim."""

from pathlib import Path

import numpy as np
import pytest
from support.simulators import python


@pytest.mark.ttsim
def test_each_replay_follows_its_own_frame(simulator, tmp_path):
    python(tmp_path, Path(__file__).with_name("replayed.py"))
    saved = np.load(tmp_path / "classes.npz")
    np.testing.assert_array_equal(saved["replayed"], saved["direct"])
    assert len({classes.tobytes() for classes in saved["replayed"]}) == 3


@pytest.mark.ttsim
def test_the_nights_probe_times_the_whole_path(simulator, night):
    status, rows, _attempts = night("segmenter", backend="sim")
    assert status == 0
    assert list(rows["max_abs_err"]) == [0]
