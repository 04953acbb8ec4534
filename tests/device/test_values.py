"""The checks on values, with real kernels on ttsim."""

import pytest
from support import PROBES


@pytest.mark.ttsim
def test_right_kernels_pass_their_whole_range_and_a_dropped_tile_is_called_never_written(simulator, night):
    _status, rows, _attempts = night(PROBES / "values.py", backend="sim")
    rows = rows.xs("kernel", level="variant")
    right = rows.loc[["right", "exp"]]
    assert set(right["status"]) == {"passed"}
    assert right[["check_edges", "check_timed_output"]].all(axis=None, skipna=False)
    wrong = rows.drop(right.index)
    assert len(wrong) == 5 and wrong["reason"].str.startswith("tile (0, 2) was never written").all()
    assert set(wrong.loc[["float32", "bfloat16"], "failed_check"]) == {"finite"}  # so the first call met the soil
