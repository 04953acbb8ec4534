"""A preset names the model's form, and equal arguments give the same model."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.tt.form import LAYER_BY_LAYER, ON_CHIP
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import ACCURATE, FAST, PRESETS, Preset, load_preset, save_plan

HW = (8, 64)
FRAME = np.random.default_rng(0).integers(0, 256, (1, 1, 8, 64 * 3), np.uint8)
DECODER_INPUT = np.random.default_rng(1).standard_normal((1, 1, 4, 128), np.float32)


def outputs(context, preset):
    """Return the outputs of the first encoder block and of the last decoder block, as one row."""
    model = TtSceneSeg(context.weights, input_hw=HW, preset=preset)
    encoded = model(FRAME, until="mbconv00")
    decoded = model.block(BLOCKS[-1], FeatureMap(torch.tensor(DECODER_INPUT), (2, 2)))
    return torch.cat([encoded.tensor.float().ravel(), decoded.tensor.float().ravel()])


@pytest.mark.parametrize("preset", [ACCURATE, FAST, *PRESETS.values()], ids=["ACCURATE", "FAST", *PRESETS])
def test_an_equal_copy_gives_the_same_model(context, preset):
    assert torch.equal(outputs(context, deepcopy(preset)), outputs(context, preset))


@pytest.mark.parametrize(
    ("name", "preset"), [("accurate", Preset(dict(ACCURATE), LAYER_BY_LAYER)), ("fast", Preset(dict(FAST), ON_CHIP))]
)
def test_a_presets_name_stands_for_its_plan_and_its_form(context, name, preset):
    assert torch.equal(outputs(context, name), outputs(context, preset))


def test_a_plan_has_the_form_of_fast_even_with_the_values_of_accurate(tmp_path):
    save_plan(ACCURATE, tmp_path / "plan.json")
    assert load_preset(ACCURATE) == Preset(ACCURATE, ON_CHIP)
    assert load_preset(tmp_path / "plan.json").form == ON_CHIP


@pytest.mark.parametrize("choice", ["fused", "folded", "emulated"])
def test_each_choice_of_a_form_changes_the_arithmetic_on_its_own(context, choice):
    form = replace(LAYER_BY_LAYER, **{choice: True})
    changed = outputs(context, Preset(ACCURATE, form))
    usual = outputs(context, "accurate")
    assert 0 < (changed - usual).norm() < 0.02 * usual.norm()


@pytest.mark.parametrize("arguments", [{"preset": "fast"}, {"preset": ACCURATE}, {"fold": True}])
def test_the_graph_rewrites_take_only_the_form_of_accurate(context, arguments):
    with pytest.raises(ValueError, match="the graph rewrites take the preset accurate"):
        TtSceneSeg(context.weights, layout=True, **arguments)
