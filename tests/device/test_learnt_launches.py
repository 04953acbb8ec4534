"""What `profile` learns of a launch is found again by a later process."""

from pathlib import Path

import pytest
from support.simulators import python


@pytest.mark.ttsim
def test_a_launch_is_run_again_only_with_tensors_of_another_form(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path))

    def kept_after(memory):
        python(tmp_path, Path(__file__).with_name("learnt_again.py"), memory)
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "launches").iterdir()}

    first = kept_after("dram")
    assert kept_after("dram") == first
    assert len(kept_after("l1")) == 2
