import json
import os
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support import record_autoware as autoware

from tt_sceneseg.errors import InputError
from tt_sceneseg.reference import assets
from tt_sceneseg.reference.config import BATCH_NORM_EPS, LAYERS
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.reference.weights import load_weights


def unfolded(layer, weight, bias):
    """A convolution and a BatchNorm that fold to these."""
    scale, mean, variance = np.random.default_rng(0).uniform(0.5, 2, (3, len(bias))).astype(np.float32)
    gain = scale / np.sqrt(variance + BATCH_NORM_EPS)
    return weight / gain[:, None, None, None], [scale, bias + mean * gain, mean, variance]


def assert_same(found, wanted):
    assert list(found) == list(LAYERS)
    for key in LAYERS:
        for ours, theirs in zip(found[key], wanted[key], strict=True):
            assert ours.dtype == np.float32 and np.allclose(ours, theirs, rtol=1e-5, atol=1e-6), key


def test_the_reference_agrees_with_onnxruntime_and_the_stand_in_is_realistic(context):
    image = normalise(context.samples[0].image.pixels, "bgr").float()
    outputs = SceneSeg(context.weights).outputs(image)
    (theirs,) = onnxruntime.InferenceSession(context.weights_path).run(None, {"input": image.numpy()})
    assert np.abs(outputs["decoder4"].numpy() - theirs).max() < 1e-4 * np.abs(theirs).max()
    assert all(0.3 < output.std() < 3 for output in outputs.values())
    assert np.bincount(theirs.argmax(1).ravel(), minlength=3).min() > 0.1 * theirs[0, 0].size
    assert round(sum(weight.size for weight, _ in context.weights.values()) / 1e6, 1) == 48.3


def test_the_reference_gives_the_recorded_outputs_of_autowares_own_model(tmp_path):
    shapes = {}
    for layer in LAYERS.values():
        norm = [f"{layer.norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var")]
        shapes |= dict.fromkeys(norm if layer.norm else [f"{layer.module}.bias"], (layer.outputs,))
        shapes[f"{layer.module}.weight"] = layer.shape
    torch.save({name: autoware.seeded(name, shape) for name, shape in shapes.items()}, tmp_path / "w.pth")
    outputs = SceneSeg(load_weights(tmp_path / "w.pth")).outputs(autoware.image().double())
    for block, theirs in json.loads(autoware.RECORDED.read_text()).items():
        assert np.abs(np.subtract(autoware.picked(outputs[block]), theirs)).max() < 2e-5 * np.abs(theirs).max(), block


def test_a_state_dict_is_folded_and_exported_for_onnx_path(context, tmp_path, monkeypatch):
    wanted, state = context.weights, {}
    for key, layer in LAYERS.items():
        weight, bias = wanted[key]
        if layer.norm:
            weight, norm = unfolded(layer, weight, bias)
            state |= zip(
                (f"{layer.norm}.{n}" for n in ("weight", "bias", "running_mean", "running_var")), norm, strict=True
            )
        state |= {f"{layer.module}.weight": weight} | ({} if layer.norm else {f"{layer.module}.bias": bias})
    torch.save({name: torch.from_numpy(value) for name, value in state.items()}, tmp_path / "w.pth")
    monkeypatch.setenv(assets.WEIGHTS_VARIABLE, str(tmp_path / "w.pth"))
    assert assets.find_weights().source == "file"
    assert assets.onnx_path().suffix == ".onnx"
    assert_same(load_weights(assets.onnx_path()), wanted)


def test_batch_norm_in_the_graph_is_folded(context, tmp_path):
    wanted, model = context.weights, onnx.load(context.weights_path)
    index, stem = next((i, node) for i, node in enumerate(model.graph.node) if node.op_type == "Conv")
    weight, norm = unfolded(LAYERS["stem"], *wanted["stem"])
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [weight, *norm], "wabcd"))
    after = onnx.helper.make_node("BatchNormalization", ["raw", *"abcd"], [stem.output[0]])
    stem.input[1:], stem.output[0] = ["w"], "raw"
    model.graph.node.insert(index + 1, after)
    onnx.save(model, tmp_path / "w.onnx")
    assert_same(load_weights(tmp_path / "w.onnx"), wanted)


def test_pickled_code_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "old.pth").write_bytes(pickle.dumps(Trap(), 2))
    torch.save({"x": Trap()}, tmp_path / "new.pth")
    for name in ("old.pth", "new.pth"):
        with pytest.raises(InputError, match="never run"):
            load_weights(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_truncated_and_foreign_files_are_named(context, tmp_path):
    with context.weights_path.open("rb") as whole:
        (tmp_path / "cut.onnx").write_bytes(whole.read(10**6))
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"cut\.onnx is truncated"):
        load_weights(tmp_path / "cut.onnx")
    with pytest.raises(InputError, match="not SceneSeg: it has no tensor Backbone"):
        load_weights(tmp_path / "other.pth")


def test_a_silent_hub_is_given_up_on_and_the_stand_in_announced(context, monkeypatch, capsys):
    import threading

    import huggingface_hub

    released = threading.Event()
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: released.wait())
    monkeypatch.setattr(assets, "HUB_PATIENCE_S", 0.1)
    assets._from_hub.cache_clear()
    assert assets.onnx_path() == context.weights_path and "STAND-IN" in capsys.readouterr().err
    released.set()
