"""Finding the layers that the rounding of their weights hurts."""

import numpy as np
import pytest

from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.tt import weight_rounding
from tt_sceneseg.tt.precision_plan import FAST, load_preset

HURT = "mbconv07.project"


@pytest.fixture(scope="module")
def weights(context):
    """The stand-in, but one layer reads two equal channels with large weights that nearly cancel."""
    changed = {key: LayerWeights(*map(np.copy, context.weights[key])) for key in context.weights if "mbconv07" in key}
    for role in ("expand", "depthwise", "fc2"):
        for array in changed[f"mbconv07.{role}"]:
            array[1] = array[0]
    changed[HURT].weight[:, 0] += 10
    changed[HURT].weight[:, 1] -= 10
    return {**context.weights, **changed}


def test_only_the_hurt_layer_is_widened_besides_the_usual_ones(context, weights):
    usual = weight_rounding.widened(context.weights, FAST)
    plan = weight_rounding.widened(weights, FAST)
    assert [key for key in plan if plan[key] != usual[key] and key.startswith("mbconv")] == [HURT]
    assert plan[HURT].weights == "float32"
    assert plan["decoder3.skip"].weights == "bfloat16"


def test_fast_says_what_it_widens_and_what_has_no_room(weights):
    widened, left = weight_rounding.remarks(weights, load_preset("fast"))
    assert HURT in widened
    assert "context.conv0" in left
    assert weight_rounding.remarks(weights, load_preset("accurate")) == []


def test_a_plan_file_keeps_its_types_and_is_told_of(weights, tmp_path):
    (tmp_path / "plan.json").write_text("{}")
    preset = load_preset(tmp_path / "plan.json")
    assert not preset.widens
    assert {precision.weights for key, precision in preset.plan.items() if key.startswith("mbconv")} == {"bfloat16"}
    (remark,) = weight_rounding.remarks(weights, preset)
    assert HURT in remark and "keep their type" in remark
