"""What the built-in probes promise, and the work that they spare."""

from importlib import import_module

import numpy as np
import pytest
import torch
from support import seeded_context

from tt_sceneseg.hardware.target import target_named
from tt_sceneseg.harness.options import BUILT_IN
from tt_sceneseg.probes import Context
from tt_sceneseg.probes.activations import DecoderReference
from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.reference.network import SceneSeg

DEVICES = ["sim", "card"]


def promises_of(probe, backend):
    """Yield each case's id, each of its variants, and what that variant promises on this backend."""
    target = target_named(backend)
    for case in import_module(f"tt_sceneseg.probes.{probe}").cases(seeded_context(backend)):
        for variant, promise in case.promises().items():
            yield case.id, variant, promise.on(target)


@pytest.mark.parametrize("backend", DEVICES)
@pytest.mark.parametrize("probe", ["se", "stem", "depthwise", "projection"])
def test_our_kernels_promise_to_beat_both_baselines(probe, backend):
    kernels = [promise for _, variant, promise in promises_of(probe, backend) if variant in ("kernel", "exact")]
    assert kernels
    assert all(promise.rivals == {"stock", "plain"} for promise in kernels)


@pytest.mark.parametrize("backend", DEVICES)
def test_the_fused_encoder_blocks_promise_to_beat_both_baselines(backend):
    fused = [
        promise for case, variant, promise in promises_of("blocks", backend) if "mbconv" in case and variant == "fast"
    ]
    assert len(fused) >= 16
    assert all(promise.rivals == {"stock", "plain"} for promise in fused)


@pytest.mark.parametrize("backend", DEVICES)
@pytest.mark.parametrize("probe", BUILT_IN)
def test_a_device_times_every_variant(probe, backend):
    untimed = ("whole_frame", "without_network_1080p") if backend == "sim" else ()  # the host's clock means nothing
    assert all(promise.timed or case in untimed for case, _, promise in promises_of(probe, backend))


@pytest.mark.parametrize(
    ("probe", "timed"),
    [
        ("se", set()),
        ("stem", set()),
        ("depthwise", set()),
        ("projection", set()),
        ("blocks", set()),
        ("network", {"kernel"}),  # that of the class map
        ("fold", {"stock", "kernel"}),
    ],
)
def test_cpu_times_no_form_that_only_emulates_a_devices_rounding(probe, timed):
    assert {variant for _, variant, promise in promises_of(probe, "cpu") if promise.timed} == timed


@pytest.mark.parametrize("probe", ["conv_taps", "group_norm", "geglu", "layout"])
def test_a_probe_of_a_rewrite_needs_no_weights_and_no_frame(probe, examine):
    context = Context("cpu", seed=0)  # it has neither, and no run to ask for them
    first, *_ = import_module(f"tt_sceneseg.probes.{probe}").cases(context)
    assert not examine(context, first, "kernel")["kernel"].problems


def decoder3_inputs(seed):
    rng = np.random.default_rng(seed)
    return [torch.from_numpy(rng.standard_normal(shape)) for shape in [(1, 256, 2, 3), (1, 32, 4, 6)]]


@pytest.mark.parametrize(
    ("second_seed", "layers_run"),
    [(0, ["conv1"]), (1, ["upsample", "skip", "conv0", "conv1"])],
    ids=["the same inputs", "other inputs"],
)
def test_a_decoder_blocks_first_part_is_reused_only_for_its_own_inputs(context, monkeypatch, second_seed, layers_run):
    block = next(block for block in BLOCKS if block.name == "decoder3")
    expected = SceneSeg(context.weights).block(block, *decoder3_inputs(second_seed))
    reference = DecoderReference()
    reference.first_part(context, block, decoder3_inputs(0))

    keys = []
    run_layer = SceneSeg.layer

    def recorded(network, layer, x):
        keys.append(layer.key)
        return run_layer(network, layer, x)

    monkeypatch.setattr(SceneSeg, "layer", recorded)
    assert torch.equal(reference.whole(context, block, decoder3_inputs(second_seed)), expected)
    assert keys == [f"decoder3.{role}" for role in layers_run]


@pytest.mark.parametrize("probe", BUILT_IN)
def test_the_cases_themselves_tell_the_report_which_are_blocks_and_masks(probe, context):
    cases = import_module(f"tt_sceneseg.probes.{probe}").cases(context)
    shown = [case.shown_as for case in cases if case.shown_as]
    assert shown == {"blocks": ["block"] * len(BLOCKS), "network": ["mask"]}.get(probe, [])
