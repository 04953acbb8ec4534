"""The stock layers, and the torch forms of the stem's and the SE layers' kernels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.reference.network import normalise
from tt_sceneseg.tt.layers import Linear, split_terms, stem_fold
from tt_sceneseg.tt.se.kernel import SEKernel
from tt_sceneseg.tt.stem.kernel import StemKernel
from tt_sceneseg.tt.stock.se import se_layers

draw = np.random.default_rng(0).standard_normal
WEIGHT = draw((32, 3, 3, 3), np.float32)
BIAS = draw(32, np.float32)
BITS_BELOW_BF16 = 0xFFFF


def as_float64(array):
    return torch.from_numpy(array).double()


def pixel_rows(image):
    """Turn torch's (1, channels, height, width) into an array with a row for each pixel."""
    return image[0].flatten(1).T.numpy()


def random_se_kernel(channels, hidden):
    return SEKernel(*se_layers(draw((hidden, channels)), draw(hidden), draw((channels, hidden)), draw(channels)))


def test_two_terms_are_bf16_and_carry_sixteen_bits():
    (high, _), (low, _) = split_terms(WEIGHT, BIAS, 2)
    assert not (high.view(np.uint32) & BITS_BELOW_BF16).any()
    assert not (low.view(np.uint32) & BITS_BELOW_BF16).any()
    error = np.abs(high.astype(np.float64) + low - WEIGHT)
    assert (error <= 2.0**-16 * np.abs(WEIGHT)).all()


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from(["bgr", "rgb"]))
def test_the_fold_is_right_up_to_the_border(height, width, order):
    pixels = np.random.default_rng(1).integers(0, 256, (height, width, 3), np.uint8)
    w_u8, bias_map = stem_fold(WEIGHT, BIAS, order, (height, width))
    raw = as_float64(pixels).permute(2, 0, 1)[None]
    folded = pixel_rows(F.conv2d(raw, as_float64(w_u8), stride=2, padding=1)) + bias_map

    wanted = F.conv2d(normalise(pixels, order), as_float64(WEIGHT), as_float64(BIAS), stride=2, padding=1)
    assert np.allclose(folded, pixel_rows(wanted), atol=1e-5)


@pytest.mark.parametrize("epi", [False, True])
@pytest.mark.parametrize(("weight_terms", "act_terms"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_linear_is_as_good_as_its_terms(weight_terms, act_terms, epi):
    x = draw((1, 1, 5, 27), np.float32)
    weight = WEIGHT.reshape(32, 27)
    layer = Linear(weight, BIAS, "silu", weight_terms=weight_terms, act_terms=act_terms, epi=epi)
    wanted = F.silu(as_float64(x) @ as_float64(weight).T + as_float64(BIAS))
    error = (layer(torch.from_numpy(x)) - wanted).abs().max()
    if weight_terms == act_terms == 2:
        assert error < 3e-4
    else:
        assert 3e-4 < error < 0.2


def test_a_bias_map_in_the_call_is_honoured_whatever_it_holds():
    kernel = StemKernel(WEIGHT, (2, 64))
    black = torch.zeros(1, 1, 2, 192, dtype=torch.uint8)
    bias = torch.randn(1, 1, 32, 32)
    assert torch.equal(kernel(black, bias), F.silu(bias))
    assert torch.equal(kernel(black, bias, debug=2), bias)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: StemKernel(WEIGHT, (30, 50)), "width a multiple of 64"),
        (lambda: StemKernel(WEIGHT, (4, 64), compact_bias=draw((64, 32))), "pass this map in the call"),
        (lambda: StemKernel(WEIGHT, (2, 64))(torch.zeros(1, 1, 2, 192)), "needs a bias map"),
        (lambda: random_se_kernel(channels=32, hidden=70), "S may be at most 64"),
        (lambda: random_se_kernel(channels=32, hidden=4)(torch.zeros(2, 32)), "one row"),
    ],
)
def test_what_a_kernel_cannot_run_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_cpu_trace_follows_its_input_and_runs_no_python():
    x = torch.ones(4)
    calls = []

    def call():
        calls.append(1)
        left, right = x.chunk(2)
        return torch.tensor([10.0, 20.0]).add_(left * right)

    trace = TorchBackend().trace(call, calls=2)
    x.copy_(torch.arange(4))
    trace.replay()
    trace.replay()
    assert [output.tolist() for output in trace.outputs] == [[10, 23], [10, 23]]
    assert len(calls) == 2
