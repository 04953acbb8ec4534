"""The emulation of a device's rounding, plan files, and the search for a plan."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import seeded_context

from tt_sceneseg.backends import rounding
from tt_sceneseg.backends.base import EXACT
from tt_sceneseg.hardware import tensix
from tt_sceneseg.probes import blocks
from tt_sceneseg.runtime import tuning
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import UNDER_A_PLAN_FILE, load_plan, save_plan


def drawn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("fidelity", tensix.PASSES)
def test_the_emulation_cuts_as_the_bit_exact_model_does(fidelity):
    # Each sum has one product, so nothing is aligned.
    column = drawn(32, 1)
    row = drawn(1, 32, seed=1)
    exact = torch.tensor(tensix.matmul(column.numpy(), row.numpy(), fidelity))
    assert torch.allclose(rounding.product(torch.matmul, column, row, fidelity), exact.float(), rtol=1e-6, atol=0)


@pytest.mark.parametrize("fidelity", tensix.PASSES)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bfloat8_b"])
def test_kept_weights_are_multiplied_whole_and_have_no_bias(dtype, fidelity):
    weights = drawn(256, 256)
    kept = rounding.kept_weights(weights, dtype, fidelity)
    assert torch.equal(rounding.product(torch.mul, torch.ones(1), kept, fidelity), kept)
    assert (kept * weights).sum() / weights.square().sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("variant", ["stock", "kernel"])
def test_the_stems_predicted_error_has_the_alignment_of_its_products(variant):
    stem = next(blocks.cases(seeded_context("sim")))
    frame = stem.inputs(None)[0].array
    reference = stem.reference(frame)
    error = np.abs(stem.emulate(variant, [frame]) - reference).max()
    assert 5e-5 < error / np.abs(reference).max() < 3e-3


def test_sixteen_neighbours_have_one_exponent_in_bfloat8_b():
    values = torch.tensor([100.0, *[0.4] * 16])
    assert rounding.as_bfloat8_b(values).tolist() == [100, *[0] * 15, 102 / 256]


def test_a_plan_file_changes_the_layers_that_it_names(context, tmp_path):
    path = tmp_path / "plan.json"
    path.write_text('{"mbconv00.*": {"fidelity": "LoFi"}}', encoding="utf-16")
    plan = load_plan(path)
    assert [key for key in plan if plan[key] != UNDER_A_PLAN_FILE[key]] == ["mbconv00.depthwise", "mbconv00.project"]

    def output_of(preset):
        model = TtSceneSeg(context.weights, preset=preset)
        return model(context.samples[0].image.device_input(), "mbconv00").tensor.float()

    exact = output_of("accurate")
    error_of_fast = (output_of("fast") - exact).norm()
    error_of_plan = (output_of(path) - exact).norm()
    assert 0 < 3 * error_of_fast < error_of_plan

    save_plan(plan, path)
    assert load_plan(str(path)) == plan


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not JSON"),
        ("[]", "must map layers to settings"),
        ('{"decoder9.*": {}}', "names no layer"),
        ('{"top": {"fidelty": "LoFi"}}', "has no setting 'fidelty'"),
        ('{"top": {"weights": ["bfloat16"]}}', "the weights of top cannot be"),
        ('{"*.depthwise": {"weights": "bfloat8_b"}}', "only float32, bfloat16"),
        ('{"top": {}, "top": {}}', "'top' is given twice"),
        pytest.param(json.dumps({"top": " " * 2**20}), "over the limit", id="large"),
    ],
)
def test_a_bad_plan_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_plan(tmp_path / "plan.json")


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=8, unique=True), st.integers(0, 3000))
def test_the_search_coarsens_the_quietest_layers_until_the_budget_is_spent(noises, budget):
    """Each layer is named after the noise of its coarse option, and changes that many pixels with it."""
    coarse = replace(EXACT, fidelity="LoFi")
    options = {
        layer: [tuning.Option(EXACT, cost=2, noise=0), tuning.Option(coarse, cost=1, noise=layer)] for layer in noises
    }

    def emulate(plan):
        return tuning.Tried(plan, changed=sum(layer for layer in plan if plan[layer] == coarse))

    def fits_with_all_quieter(layer):
        return sum(other for other in noises if other <= layer) <= budget

    finest = emulate(dict.fromkeys(noises, EXACT))
    cheapest = tuning.cheapest(options, finest, emulate, tuning.Budget(changed=budget))
    coarsened = [layer for layer in noises if cheapest.plan[layer] == coarse]
    assert coarsened == [layer for layer in noises if fits_with_all_quieter(layer)]
