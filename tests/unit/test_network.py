from functools import partial

import cv2
import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

from tt_sceneseg.probes import blocks, network
from tt_sceneseg.probes.slots import in_model
from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.tt import blocks as tt_blocks
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.slots import LAYERS_OF, slots_of


@pytest.mark.system
def test_the_mask_agrees_and_a_planted_fault_is_caught_and_placed(context, examine, monkeypatch):
    whole = next(case for case in network.cases(context) if isinstance(case, network.Whole))
    reference = whole.reference(whole.inputs(None)[0].array)
    monkeypatch.setattr(whole, "reference", lambda frame: reference)
    right = examine(context, whole, "kernel")["kernel"]
    assert (
        not right.problems
        and right.own_columns["changed_pixel_share"] <= 0.001
        and cv2.imdecode(np.frombuffer(right.picture[1], np.uint8), cv2.IMREAD_COLOR).shape == (320, 1920, 3)
    )
    assert min(right.own_columns[f"iou_{name}"] for name in ("background", "foreground", "road")) > 0.999

    gate = tt_blocks.Mbconv._gate
    monkeypatch.setattr(
        tt_blocks.Mbconv, "_gate", lambda self, row: gate(self, row) * (1.1 if self._block.name == "mbconv05" else 1)
    )
    assert {"accuracy", "mask"} <= set(examine(context, whole, "kernel")["kernel"].problems)
    encoder = list(blocks.cases(context))[:19]
    failed = [case.block.name for case in encoder if examine(context, case, "stock")["stock"].problems]
    assert failed == ["mbconv05"]


@pytest.mark.parametrize(("knob", "same_bits"), [("conv_taps", False), ("layout", True), ("phases", True)])
def test_a_knob_leaves_the_logits_alone(context, knob, same_bits):
    frame = torch.from_numpy(context.samples[0].image.device_input())
    plain, rewritten = (TtSceneSeg(context.weights, **{knob: on})(frame, "decoder0") for on in (False, True))
    assert plain.hw == rewritten.hw == (20, 40) and np.allclose(plain.tensor, rewritten.tensor, atol=1e-3)
    assert torch.equal(plain.tensor, rewritten.tensor) == same_bits


@pytest.mark.parametrize(
    ("slot", "knobs"),
    [(slot, {}) for slot in LAYERS_OF]
    + [(slot, {"phases": True}) for slot in LAYERS_OF if slot != "depthwise_squeeze"],
)
def test_a_function_in_a_slot_stands_in_for_that_step(context, slot, knobs):
    block = next(block for block in BLOCKS if slot in slots_of(block))
    frame, sites = torch.from_numpy(context.samples[0].image.device_input()), []

    def fill(gain, backend, site):
        sites.append(site)
        return (
            (lambda *tensors: tree_map(lambda y: gain * y, site.stock(*tensors))) if site.block == block.name else None
        )

    plain, same, other = (
        TtSceneSeg(context.weights, slots=slots, **knobs)(frame, block.name).tensor
        for slots in (None, {slot: partial(fill, 1)}, {slot: partial(fill, 2)})
    )
    assert torch.equal(plain, same) and not torch.allclose(plain, other, atol=1e-3)
    assert list(sites[0].weights) == list(LAYERS_OF[slot])


def test_a_probe_files_slot_gets_blocks_and_network_rows_that_catch_it(context, examine):
    def fill(backend, site):
        return lambda x, gate: x * gate * (1.01 if site.block == "mbconv00" else 1)

    cases = {case.id.removesuffix("_highway_normal_1"): case for case in in_model(context, {"scale": fill})}
    assert len(cases) == 18 and "network_320x640" in cases
    for name, fails in {"blocks_mbconv00": True, "blocks_mbconv01": False, "network_front_64x128": True}.items():
        found = examine(context, cases[name])
        assert not found["stock"].problems and ("accuracy" in found["kernel"].problems) == fails
