"""The preset `fast` on ttsim, with a trained encoder."""

import pytest
from support import PROBES


@pytest.mark.ttsim
def test_each_block_has_its_predicted_error_and_the_top_class_stays(simulator, night, trained, photographs):
    samples = [str(path) for path in photographs if path.stem in ("city_backlit", "highway_straight")]
    status, rows, _attempts = night(PROBES / "trained.py", backend="sim", weights="imagenet", samples=samples)
    assert rows.query("status != 'passed'")["reason"].to_dict() == {}
    assert (status, len(rows)) == (0, 24 + 2)
    ratios = rows["rms_err"] / rows["expected_rms_err"]
    print(ratios.to_string())
    is_whole_encoder = rows.index.get_level_values("case").str.startswith("encoder")
    assert (ratios[~is_whole_encoder] <= 1.5).all()
