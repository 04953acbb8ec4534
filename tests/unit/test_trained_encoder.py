"""The weights `imagenet`: our encoder against timm's own, and the preset `fast` against float32."""

import sys
from types import ModuleType

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tt_sceneseg.backends import emulating
from tt_sceneseg.backends.emulated import EmulatedBackend
from tt_sceneseg.host.preprocess import prepare_image
from tt_sceneseg.reference import imagenet
from tt_sceneseg.reference.assets import imagenet_checkpoint
from tt_sceneseg.reference.config import ENCODER, SHIPPED_SAMPLE
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import FAST

pytestmark = pytest.mark.system


@pytest.fixture(params=["the shipped frame", "photographs"])
def frames(request):
    return request.getfixturevalue("photographs") if request.param == "photographs" else [SHIPPED_SAMPLE]


@torch.no_grad()
def top_in_float32(weights, image):
    return SceneSeg(weights).outputs(normalise(image.pixels, image.channel_order).float(), ENCODER)["top"]


def emulated_top(weights, image, preset):
    with emulating(EmulatedBackend()):
        top = TtSceneSeg(weights, image.channel_order, preset=preset)(image.device_input(), until="top")
    return top.tensor.float().reshape(1, *top.hw, -1).permute(0, 3, 1, 2)


def scores(top):
    weight, bias = imagenet.read_classifier(imagenet_checkpoint())
    return weight @ top.mean((0, 2, 3)).numpy() + bias


def test_the_reference_encoder_is_timms(trained, frames, monkeypatch):
    # timm imports torchvision, whose unneeded part here fails if it was built for CUDA and torch was not.
    monkeypatch.setitem(sys.modules, "torchvision._meta_registrations", ModuleType("unused"))
    import timm

    theirs = timm.create_model("efficientnet_b0").eval()
    theirs.load_state_dict(load_file(imagenet_checkpoint()))
    for frame in frames:
        image = prepare_image(frame, "rgb")
        ours = top_in_float32(trained.weights, image)
        with torch.no_grad():
            wanted = theirs.forward_features(normalise(image.pixels, "rgb").float())
            wanted_scores = theirs.forward_head(wanted)[0].numpy()
        assert (ours - wanted).abs().max() < 1e-3 * wanted.abs().max(), frame
        assert np.allclose(scores(ours), wanted_scores, atol=1e-2), frame


@pytest.mark.parametrize("order", ["bgr", "rgb"])
def test_fast_is_nearly_as_right_as_accurate_and_keeps_the_top_class(trained, frames, order):
    for frame in frames:
        image = prepare_image(frame, order)
        wanted = top_in_float32(trained.weights, image)
        fast, accurate = (emulated_top(trained.weights, image, preset) for preset in ("fast", "accurate"))
        assert (fast - wanted).norm() <= 2 * (accurate - wanted).norm(), frame
        assert scores(fast).argmax() == scores(wanted).argmax(), frame


def test_without_the_widening_it_is_not(trained):
    image = prepare_image(SHIPPED_SAMPLE)
    wanted = top_in_float32(trained.weights, image)
    narrow, accurate = (emulated_top(trained.weights, image, preset) for preset in (FAST, "accurate"))
    assert (narrow - wanted).norm() > 2 * (accurate - wanted).norm()
