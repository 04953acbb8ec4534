"""The host's model of the matrix unit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.record_ttsim import CASES, RECORDED, operands

from tt_sceneseg.hardware import tensix
from tt_sceneseg.tt.stem.kernel import limb_terms


@pytest.mark.parametrize(("depth", "fidelity"), CASES)
def test_it_has_the_bits_that_ttsim_gave(depth, fidelity):
    recorded = np.load(RECORDED)[f"{depth}_{fidelity}"]
    assert np.array_equal(tensix.matmul(*operands(depth), fidelity), recorded)


@given(st.integers(0, 2**32), st.integers(-20, 5))
def test_pixels_times_limbs_lose_nothing(seed, exponent):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (16, 27)) >> rng.integers(0, 8, (16, 27))
    weights = rng.standard_normal((27, 8)) * 2.0**exponent
    for limb in limb_terms(weights)[1:]:
        assert np.array_equal(tensix.matmul(pixels, limb), pixels @ limb.astype(np.float64))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 3)), np.ones((4, 2))), "expected shapes"),
        ((np.ones((2, 2)), np.ones((2, 2)), "hifi"), "fidelity must be"),
        ((np.full((1, 1), np.nan), np.ones((1, 1))), "finite"),
    ],
)
def test_bad_operands_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        tensix.matmul(*arguments)
