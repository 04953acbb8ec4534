"""The whole network, its rewrites and its slots, on `cpu`."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

from tt_sceneseg.probes import blocks, network
from tt_sceneseg.probes.slots import in_model
from tt_sceneseg.reference.config import BLOCKS, CLASSES
from tt_sceneseg.tt import blocks as tt_blocks
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.slots import LAYERS_OF, slots_of

SLOTS_ALONE = [(slot, {}) for slot in LAYERS_OF]
SLOTS_IN_PHASES = [(slot, {"phases": True}) for slot in LAYERS_OF if slot != "depthwise_squeeze"]


@pytest.fixture
def frame(context):
    return torch.from_numpy(context.samples[0].image.device_input())


def plant_a_fault(monkeypatch, block_name):
    """Make one block's gate 10% too large."""
    right_gate = tt_blocks.Mbconv._gate

    def wrong_gate(self, row):
        gain = 1.1 if self._block.name == block_name else 1
        return gain * right_gate(self, row)

    monkeypatch.setattr(tt_blocks.Mbconv, "_gate", wrong_gate)


@pytest.mark.system
def test_the_mask_agrees_and_a_planted_fault_is_caught_and_placed(context, examine, monkeypatch):
    whole = next(case for case in network.cases(context) if isinstance(case, network.Whole))
    reference = whole.reference(whole.inputs(None)[0].array)
    monkeypatch.setattr(whole, "reference", lambda frame: reference)

    right = examine(context, whole, "kernel")["kernel"]
    assert not right.problems
    assert right.own_columns["changed_pixel_share"] <= 0.001
    assert min(right.own_columns[f"iou_{name}"] for name in CLASSES) > 0.999
    _suffix, encoded = right.picture
    assert cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR).shape == (320, 1920, 3)

    plant_a_fault(monkeypatch, "mbconv05")
    wrong = examine(context, whole, "kernel")["kernel"]
    assert {"accuracy", "mask"} <= set(wrong.problems)
    before_the_decoder = [case for case in blocks.cases(context) if case.block.kind != "decoder"]
    failed = [case.block.name for case in before_the_decoder if examine(context, case, "stock")["stock"].problems]
    assert failed == ["mbconv05"]


@pytest.mark.parametrize(("knob", "same_bits"), [("conv_taps", False), ("layout", True), ("phases", True)])
def test_a_knob_leaves_the_logits_alone(context, frame, knob, same_bits):
    original = TtSceneSeg(context.weights, **{knob: False})(frame, "decoder0")
    rewritten = TtSceneSeg(context.weights, **{knob: True})(frame, "decoder0")
    assert original.hw == rewritten.hw == (20, 40)
    assert np.allclose(original.tensor, rewritten.tensor, atol=1e-3)
    assert torch.equal(original.tensor, rewritten.tensor) == same_bits


@pytest.mark.parametrize(("slot", "knobs"), SLOTS_ALONE + SLOTS_IN_PHASES)
def test_a_function_in_a_slot_stands_in_for_that_operation(context, frame, slot, knobs):
    block = next(block for block in BLOCKS if slot in slots_of(block))
    sites = []

    def fill(gain, backend, site):
        sites.append(site)
        if site.block != block.name:
            return None
        return lambda *tensors: tree_map(lambda y: gain * y, site.stock(*tensors))

    def output_with(slots):
        return TtSceneSeg(context.weights, slots=slots, **knobs)(frame, block.name).tensor

    unfilled = output_with(None)
    assert torch.equal(unfilled, output_with({slot: partial(fill, 1)}))
    assert not torch.allclose(unfilled, output_with({slot: partial(fill, 2)}), atol=1e-3)
    assert list(sites[0].weights) == list(LAYERS_OF[slot])


def test_a_probe_files_slot_gets_blocks_and_network_rows_that_catch_it(context, examine):
    def fill(backend, site):
        gain = 1.01 if site.block == "mbconv00" else 1
        return lambda x, gate: x * gate * gain

    cases = {case.id.removesuffix("_highway_normal_1"): case for case in in_model(context, {"scale": fill})}
    assert len(cases) == 18
    assert [name for name, case in cases.items() if case.shown_as] == ["network_320x640"]
    for name, fails in {"blocks_mbconv00": True, "blocks_mbconv01": False, "network_front_64x128": True}.items():
        measurements = examine(context, cases[name])
        assert not measurements["stock"].problems
        assert ("accuracy" in measurements["kernel"].problems) == fails
