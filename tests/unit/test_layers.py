import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.reference.network import normalise
from tt_sceneseg.tt.blocks import se_layers
from tt_sceneseg.tt.layers import Linear, split_terms, stem_fold
from tt_sceneseg.tt.se.kernel import SEKernel
from tt_sceneseg.tt.stem.kernel import StemKernel

draw = np.random.default_rng(0).standard_normal
WEIGHT, BIAS = draw((32, 3, 3, 3), np.float32), draw(32, np.float32)


def test_two_terms_are_bf16_and_carry_sixteen_bits():
    (high, _), (low, _) = split_terms(WEIGHT, BIAS, 2)
    assert not ((high.view(np.uint32) | low.view(np.uint32)) & 0xFFFF).any()
    assert (np.abs(high.astype(np.float64) + low - WEIGHT) <= 2.0**-16 * np.abs(WEIGHT)).all()


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from(["bgr", "rgb"]))
def test_the_fold_is_right_up_to_the_border(height, width, order):
    pixels = np.random.default_rng(1).integers(0, 256, (height, width, 3), np.uint8)
    w_u8, bias_map = stem_fold(WEIGHT, BIAS, order, (height, width))
    raw = torch.from_numpy(pixels).permute(2, 0, 1)[None].double()
    ours = F.conv2d(raw, torch.from_numpy(w_u8).double(), stride=2, padding=1)[0].flatten(1).T.numpy() + bias_map
    wanted = F.conv2d(
        normalise(pixels, order), torch.from_numpy(WEIGHT).double(), torch.from_numpy(BIAS).double(), 2, 1
    )
    assert np.allclose(ours, wanted[0].flatten(1).T, atol=1e-5)


@pytest.mark.parametrize("epi", [False, True])
@pytest.mark.parametrize(("weight_terms", "act_terms"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_linear_is_as_good_as_its_terms(weight_terms, act_terms, epi):
    x, weight = torch.from_numpy(draw((1, 1, 5, 27), np.float32)), WEIGHT.reshape(32, 27)
    layer = Linear(weight, BIAS, "silu", weight_terms=weight_terms, act_terms=act_terms, epi=epi)
    error = (layer(x) - F.silu(x.double() @ torch.from_numpy(weight).double().T + torch.from_numpy(BIAS))).abs().max()
    assert error < 3e-4 if weight_terms == act_terms == 2 else 3e-4 < error < 0.2


def test_a_bias_map_in_the_call_is_honoured_whatever_it_holds():
    kernel, image, bias = (
        StemKernel(WEIGHT, (2, 64)),
        torch.zeros(1, 1, 2, 192, dtype=torch.uint8),
        torch.randn(1, 1, 32, 32),
    )
    assert torch.equal(kernel(image, bias), F.silu(bias)) and torch.equal(kernel(image, bias, debug=2), bias)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: StemKernel(WEIGHT, (30, 50)), "width a multiple of 64"),
        (lambda: StemKernel(WEIGHT, (4, 64), compact_bias=draw((64, 32))), "pass this map in the call"),
        (lambda: StemKernel(WEIGHT, (2, 64))(torch.zeros(1, 1, 2, 192)), "needs a bias map"),
        (lambda: SEKernel(*se_layers(draw((70, 32)), draw(70), draw((32, 70)), draw(32))), "S may be at most 64"),
        (lambda: SEKernel(*se_layers(draw((4, 32)), draw(4), draw((32, 4)), draw(32)))(torch.zeros(2, 32)), "one row"),
    ],
)
def test_what_a_kernel_cannot_run_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_cpu_trace_follows_its_input_and_runs_no_python():
    x, calls = torch.ones(4), []

    def call():
        calls.append(1)
        left, right = x.chunk(2)
        return torch.tensor([10.0, 20.0]).add_(left * right)

    trace = TorchBackend().trace(call, calls=2)
    x.copy_(torch.arange(4))
    trace.replay()
    trace.replay()
    assert [each.tolist() for each in trace.outputs] == [[10, 23]] * 2 and len(calls) == 2
