"""A kernel that lacks an init call fails on ttsim, whatever ran before it."""

import pytest
from support import PROBES


@pytest.mark.ttsim
def test_each_kernel_needs_each_of_its_init_calls(simulator, night, monkeypatch):
    monkeypatch.setenv("TT_METAL_OPERATION_TIMEOUT_SECONDS", "5")  # some of the wrong ones hang
    _status, rows, _attempts = night(PROBES / "inits.py", backend="sim", retries=0)
    is_wrong = rows.index.get_level_values("case").str.contains(" without ")
    assert rows[~is_wrong].query("status != 'passed' or not check_earlier_program")["reason"].to_dict() == {}
    wrong = rows[is_wrong]
    is_caught = wrong["status"].isin(["failed", "crashed", "hung"]) & wrong["reason"].str.contains("missing init call")
    assert is_wrong.sum() == 38
    assert wrong[~is_caught]["reason"].to_dict() == {}
