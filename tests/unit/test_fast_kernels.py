"""The torch forms of the fold and of the encoder's kernels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tt_sceneseg.backends.base import EXACT, Precision
from tt_sceneseg.probes import depthwise, fold, projection
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel
from tt_sceneseg.tt.fold import FoldedStep
from tt_sceneseg.tt.fold import fold as folded
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.projection.kernel import ProjectionKernel


@given(st.integers(1, 5), st.integers(1, 5), st.booleans())
def test_a_folded_step_equals_the_three_layers_borders_included(height, width, linked):
    rng, hw = np.random.default_rng(0), (2 * height, 2 * width)
    upsample, link, conv = (
        LayerWeights(rng.standard_normal(shape, np.float32), rng.standard_normal(outputs, np.float32))
        for shape, outputs in [((4, 4, 2, 2), 4), ((4, 3, 1, 1), 4), ((5, 4, 3, 3), 5)]
    )
    x, skip = (rng.standard_normal((1, 1, n * height * width, c), np.float32) for n, c in [(1, 4), (4, 3)])

    def doubles(layer):
        return [torch.tensor(each).double() for each in layer]

    wide = F.conv_transpose2d(from_rows(x, (height, width)), *doubles(upsample), stride=2)
    wide += linked * F.conv2d(from_rows(skip, hw), *doubles(link))
    wanted = to_rows(F.gelu(F.conv2d(wide, *doubles(conv), padding=1)))
    step = FoldedStep(folded(upsample, link if linked else None, conv))
    found = step(FeatureMap(torch.tensor(x), (height, width)), FeatureMap(torch.tensor(skip), hw) if linked else None)
    assert found.hw == hw and np.abs(found.tensor.numpy() - wanted).max() < 1e-5 * np.abs(wanted).max()


@pytest.mark.parametrize("probe", [depthwise, projection, fold])
def test_the_smallest_case_passes_every_check(context, examine, probe):
    found = examine(context, next(probe.cases(context)))
    assert "kernel" in found and not any(each.problems for each in found.values())


@pytest.mark.parametrize(
    ("shape", "stride", "precision", "cause"),
    [
        ((32, 1, 7, 7), 1, EXACT, "3 x 3 or 5 x 5"),
        ((32, 1, 3, 3), 3, EXACT, "stride 1 or 2"),
        ((24, 1, 3, 3), 1, EXACT, "a multiple of 16 channels"),
        ((32, 1, 3, 3), 1, Precision("bfloat8_b"), "no bfloat8_b"),
        ((32, 1, 3, 3), 1, EXACT, r"must have shape \(1, 1, 16, 32\)"),
    ],
)
def test_the_depthwise_kernel_refuses_what_it_would_misread(shape, stride, precision, cause):
    with pytest.raises(ValueError, match=cause):
        DepthwiseKernel(np.ones(shape), np.ones(shape[0]), (4, 4), stride, precision)(torch.ones(1, 1, 15, 32))


@pytest.mark.parametrize(
    ("channels", "gate", "residual", "cause"),
    [(24, 24, 8, "a multiple of 16"), (1296, 1296, 8, "up to 1280"), (32, 16, 8, "gate"), (32, 32, 9, "residual")],
)
def test_the_projection_kernel_refuses_what_it_would_misread(channels, gate, residual, cause):
    tensors = torch.ones(1, 1, 4, channels), torch.ones(1, 1, 1, gate), torch.ones(1, 1, 4, residual)
    with pytest.raises(ValueError, match=cause):
        ProjectionKernel(np.ones((8, channels)), np.ones(8), EXACT)(*tensors)


@pytest.mark.parametrize("slot", ["depthwise", "squeeze", "scale", "project"])
def test_a_users_function_takes_the_place_of_our_kernel_in_fast(context, slot):
    frame = context.samples[0].image.device_input()
    ours, same, doubled = (
        TtSceneSeg(context.weights, preset="fast", slots=slots)(frame, "mbconv00").tensor.float()
        for slots in ({}, {slot: lambda _, site: site.stock}, {slot: lambda _, site: lambda *x: 2 * site.stock(*x)})
    )
    assert (same - ours).norm() < 0.02 * ours.norm() < (doubled - ours).norm()
