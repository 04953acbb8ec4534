"""The cheap forms of GELU and SiLU, as settings of a plan, and the slot `activation`."""

import pytest
import torch
import torch.nn.functional as F

from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.common.functions import Activation
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import FAST, load_plan, save_plan, with_rules

MAGNITUDES = torch.cat([torch.linspace(0, 20, 4001), torch.logspace(-30, 38, 200)])
INPUTS = torch.cat([MAGNITUDES, -MAGNITUDES])
ERRORS = {  # as docs/precision.md gives them
    ("gelu", "quintic"): 5.3e-5,
    ("gelu", "cubic"): 1.8e-3,
    ("gelu", "linear"): 1.8e-2,
    ("silu", "quintic"): 6.5e-4,
    ("silu", "cubic"): 9.8e-3,
    ("silu", "linear"): 2.4e-2,
}


def last_block(context, **arguments):
    x = FeatureMap(torch.linspace(-3, 3, 8 * 128).reshape(1, 1, 8, 128).bfloat16(), (2, 4))
    return TtSceneSeg(context.weights, **arguments).block(BLOCKS[-1], x).tensor.float()


@pytest.mark.parametrize(("name", "function"), ERRORS)
def test_each_form_has_its_stated_error_over_all_magnitudes(name, function):
    error = (Activation(name, function)(INPUTS) - getattr(F, name)(INPUTS.double())).abs().max()
    assert error == pytest.approx(ERRORS[name, function], rel=0.06)


def test_the_emulation_follows_the_plans_function(context):
    exact, cubic, linear = (
        last_block(context, preset=with_rules(FAST, {"*": {"function": function}}))
        for function in ("exact", "cubic", "linear")
    )
    assert 0 < (cubic - exact).norm() < (linear - exact).norm() < 0.05 * exact.norm()


def test_a_plan_file_has_exact_functions_unless_it_says_otherwise(tmp_path):
    path = tmp_path / "plan.json"
    path.write_text("{}")
    assert {precision.function for precision in load_plan(path).values()} == {"exact"}
    save_plan(FAST, path)
    assert load_plan(path) == FAST


@pytest.mark.parametrize("rules", [{"top": {"function": "quick"}}, {"*.project": {"function": "cubic"}}])
def test_a_function_that_a_layer_lacks_is_refused(rules):
    with pytest.raises(InputError, match="function"):
        with_rules(FAST, rules)


@pytest.mark.parametrize("preset", ["accurate", "fast"])
def test_the_slot_activation_gets_each_gelu_of_the_decoder(context, preset):
    calls = []

    def with_function(function):
        def counted(x):
            calls.append(x)
            return function(x)

        return last_block(context, preset=preset, slots={"activation": lambda backend, site: counted})

    shipped = last_block(context, preset=preset)
    with_gelu = with_function(F.gelu)
    assert len(calls) == 2
    assert (with_gelu - shipped).norm() < 0.03 * shipped.norm() < (with_function(torch.tanh) - shipped).norm()
