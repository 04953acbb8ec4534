"""The torch forms of the fold and of the encoder's kernels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tt_sceneseg.backends.base import EXACT, Precision
from tt_sceneseg.probes import convolution, depthwise, fold, planes, pointwise, projection
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel
from tt_sceneseg.tt.fold import FoldedUpsampling
from tt_sceneseg.tt.fold import fold as fold_layers
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.projection.kernel import ProjectionKernel


def random_layer(rng, shape, outputs):
    return LayerWeights(rng.standard_normal(shape, np.float32), rng.standard_normal(outputs, np.float32))


def as_float64(layer):
    return [torch.tensor(array).double() for array in layer]


@given(st.integers(1, 5), st.integers(1, 5), st.booleans())
def test_a_folded_upsampling_equals_the_three_layers_borders_included(height, width, linked):
    rng = np.random.default_rng(0)
    upsample = random_layer(rng, (4, 4, 2, 2), outputs=4)
    link = random_layer(rng, (4, 3, 1, 1), outputs=4)
    conv = random_layer(rng, (5, 4, 3, 3), outputs=5)
    hw = (height, width)
    output_hw = (2 * height, 2 * width)
    x = rng.standard_normal((1, 1, height * width, 4), np.float32)
    skip = rng.standard_normal((1, 1, 4 * height * width, 3), np.float32)

    upsampled = F.conv_transpose2d(from_rows(x, hw), *as_float64(upsample), stride=2)
    if linked:
        upsampled += F.conv2d(from_rows(skip, output_hw), *as_float64(link))
    wanted = to_rows(F.gelu(F.conv2d(upsampled, *as_float64(conv), padding=1)))

    folded = FoldedUpsampling(fold_layers(upsample, link if linked else None, conv))
    skip_map = FeatureMap(torch.tensor(skip), output_hw) if linked else None
    output = folded(FeatureMap(torch.tensor(x), hw), skip_map)
    assert output.hw == output_hw
    assert np.abs(output.tensor.numpy() - wanted).max() < 1e-5 * np.abs(wanted).max()


@pytest.mark.parametrize("probe", [depthwise, projection, fold, convolution, pointwise, planes])
def test_the_smallest_case_passes_every_check(context, examine, probe):
    by_variant = examine(context, next(probe.cases(context)))
    assert "kernel" in by_variant
    assert not any(result.problems for result in by_variant.values())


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
    one_pixel_short = torch.ones(1, 1, 15, 32)
    with pytest.raises(ValueError, match=cause):
        DepthwiseKernel(np.ones(shape), np.ones(shape[0]), (4, 4), stride, precision)(one_pixel_short)


@pytest.mark.parametrize(
    ("channels", "gate_channels", "residual_channels", "cause"),
    [(24, 24, 8, "a multiple of 16"), (1296, 1296, 8, "up to 1280"), (32, 16, 8, "gate"), (32, 32, 9, "residual")],
)
def test_the_projection_kernel_refuses_what_it_would_misread(channels, gate_channels, residual_channels, cause):
    x = torch.ones(1, 1, 4, channels)
    gate = torch.ones(1, 1, 1, gate_channels)
    residual = torch.ones(1, 1, 4, residual_channels)
    with pytest.raises(ValueError, match=cause):
        ProjectionKernel(np.ones((8, channels)), np.ones(8), EXACT)(x, gate, residual)


@pytest.mark.parametrize("slot", ["depthwise", "squeeze", "scale", "project"])
def test_a_users_function_takes_the_place_of_our_kernel_in_fast(context, slot):
    frame = context.samples[0].image.device_input()

    def first_block(slots):
        return TtSceneSeg(context.weights, preset="fast", slots=slots)(frame, "mbconv00").tensor.float()

    def doubling(backend, site):
        return lambda *tensors: 2 * site.stock(*tensors)

    fused = first_block({})
    stock = first_block({slot: lambda backend, site: site.stock})
    doubled = first_block({slot: doubling})
    assert (stock - fused).norm() < 0.02 * fused.norm() < (doubled - fused).norm()
