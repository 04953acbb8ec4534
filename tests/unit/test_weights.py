"""The weights in each of their formats, and the reference network that uses them."""

import json
import os
import pickle
import tempfile
import threading

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from safetensors.torch import save_file
from support import record_autoware as autoware

from tt_sceneseg.reference import assets
from tt_sceneseg.reference.config import BATCH_NORM_EPS, LAYERS
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.reference.state_dict import NORM_TENSORS
from tt_sceneseg.reference.weights import load_weights, weights_hash
from tt_sceneseg.system.errors import InputError


def unfolded(weight, bias):
    """Return a convolution's weight and the arrays of a BatchNorm that fold to this weight and bias."""
    scale, mean, variance = np.random.default_rng(0).uniform(0.5, 2, (3, len(bias))).astype(np.float32)
    gain = scale / np.sqrt(variance + BATCH_NORM_EPS)
    return weight / gain[:, None, None, None], [scale, bias + mean * gain, mean, variance]


def assert_same(loaded, wanted):
    assert list(loaded) == list(LAYERS)
    for key in LAYERS:
        for array, wanted_array in zip(loaded[key], wanted[key], strict=True):
            assert array.dtype == np.float32, key
            assert np.allclose(array, wanted_array, rtol=1e-5, atol=1e-6), key


def test_the_reference_agrees_with_onnxruntime_and_the_stand_in_is_realistic(context):
    image = normalise(context.samples[0].image.pixels, "bgr").float()
    outputs = SceneSeg(context.weights).outputs(image)
    (logits,) = onnxruntime.InferenceSession(context.weights_path).run(None, {"input": image.numpy()})
    assert np.abs(outputs["decoder4"].numpy() - logits).max() < 1e-4 * np.abs(logits).max()
    assert all(0.3 < output.std() < 3 for output in outputs.values())
    assert np.bincount(logits.argmax(1).ravel(), minlength=3).min() > 0.1 * logits[0, 0].size
    assert round(sum(weight.size for weight, _ in context.weights.values()) / 1e6, 1) == 48.3


def test_the_reference_gives_the_recorded_outputs_of_autowares_own_model(tmp_path):
    shapes = {}
    for layer in LAYERS.values():
        norm = [f"{layer.norm}.{name}" for name in NORM_TENSORS]
        shapes |= dict.fromkeys(norm if layer.norm else [f"{layer.module}.bias"], (layer.outputs,))
        shapes[f"{layer.module}.weight"] = layer.shape
    torch.save({name: autoware.seeded(name, shape) for name, shape in shapes.items()}, tmp_path / "w.pth")
    outputs = SceneSeg(load_weights(tmp_path / "w.pth")).outputs(autoware.image().double())
    for block, recorded in json.loads(autoware.RECORDED.read_text()).items():
        deviation = np.subtract(autoware.picked(outputs[block]), recorded)
        assert np.abs(deviation).max() < 2e-5 * np.abs(recorded).max(), block


@pytest.fixture(scope="module")
def state(context):
    """The stand-in as a state dict of Autoware's model, which has its BatchNorms."""
    state = {}
    for key, layer in LAYERS.items():
        weight, bias = context.weights[key]
        if layer.norm:
            weight, norm = unfolded(weight, bias)
            for name, array in zip(NORM_TENSORS, norm, strict=True):
                state[f"{layer.norm}.{name}"] = array
        else:
            state[f"{layer.module}.bias"] = bias
        state[f"{layer.module}.weight"] = weight
    return {name: torch.from_numpy(value) for name, value in state.items()}


def test_a_state_dict_is_folded_and_exported_for_onnx_path(context, state, tmp_path, monkeypatch):
    torch.save(state, tmp_path / "w.pth")
    monkeypatch.setenv(assets.WEIGHTS_VARIABLE, str(tmp_path / "w.pth"))
    assert assets.find_weights().source == "file"
    assert assets.onnx_path().suffix == ".onnx"
    assert_same(load_weights(assets.onnx_path()), context.weights)


@pytest.mark.parametrize(
    ("prefix", "save"),
    [
        ("module._orig_mod.", torch.save),
        ("net.", lambda state, path: torch.save({"state_dict": state, "loss": np.float64(1), "epoch": 3}, path)),
        ("", lambda state, path: torch.save({"model": state, "ema": {k: 2 * v for k, v in state.items()}}, path)),
        ("model.", save_file),
    ],
    ids=["compiled", "checkpoint", "with an average", "safetensors"],
)
def test_the_usual_wrappings_load_whatever_the_files_name(context, state, tmp_path, prefix, save):
    save({prefix + name: value for name, value in state.items()}, tmp_path / "w.bin")
    assert_same(load_weights(tmp_path / "w.bin"), context.weights)


def with_norm_after_the_stem(context, path, *between):
    """Save the stand-in with the stem's BatchNorm as a node of its own.

    `between` are nodes before the BatchNorm, each as its op, further inputs and attributes.
    """
    model = onnx.load(context.weights_path)
    stem_index = [node.op_type for node in model.graph.node].index("Conv")
    stem = model.graph.node[stem_index]
    weight, norm = unfolded(*context.weights["stem"])
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [weight, *norm], "wabcd"))
    added = [*between, ("BatchNormalization", "abcd", {})]
    tensors = [*(f"raw{place}" for place in range(len(added))), stem.output[0]]
    stem.input[1:] = ["w"]
    stem.output[0] = tensors[0]
    for place, (op, further_inputs, attributes) in enumerate(added):
        inputs = [tensors[place], *further_inputs]
        node = onnx.helper.make_node(op, inputs, [tensors[place + 1]], f"my {op}", **attributes)
        model.graph.node.insert(stem_index + 1 + place, node)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("between", [[], [("Cast", "", {"to": onnx.TensorProto.FLOAT}), ("Identity", "", {})]])
def test_batch_norm_in_the_graph_is_folded(context, tmp_path, between):
    assert_same(load_weights(with_norm_after_the_stem(context, tmp_path / "w.onnx", *between)), context.weights)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (("Relu", "", {}), "its Relu node 'my Relu' is not an operation of SceneSeg"),
        (("Cast", "", {"to": onnx.TensorProto.INT32}), "its Cast node 'my Cast'"),
        (("Mul", "a", {}), r"'my Mul' has a constant of shape \(32,\), which is not one for each channel"),
        (("GlobalAveragePool", "", {}), "'my GlobalAveragePool' does not match the operation that SceneSeg has"),
        (("Sigmoid", "", {}), "'my BatchNormalization' does not follow a layer directly"),
        (("QuantizeLinear", "a", {}), "is quantised.*SceneSeg_FP32.onnx"),
    ],
)
def test_a_node_that_is_not_scenesegs_is_refused_by_name(context, tmp_path, node, cause):
    with pytest.raises(InputError, match=cause):
        load_weights(with_norm_after_the_stem(context, tmp_path / "w.onnx", node))


def test_external_data_is_read_hashed_and_missed(context, tmp_path):
    path = tmp_path / "w.onnx"
    model = onnx.load(context.weights_path)
    onnx.save(model, path, save_as_external_data=True, location="w.data", convert_attribute=True)
    assert_same(load_weights(path), context.weights)
    before = weights_hash(path)
    with (tmp_path / "w.data").open("r+b") as data:
        data.write(bytes(4))
    assert weights_hash(path) != before
    (tmp_path / "w.data").unlink()
    with pytest.raises(InputError, match="data, which does not exist"):
        load_weights(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(path), "is TorchScript.*use SceneSeg"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "is a Git LFS pointer"),
        (lambda path: path.write_text("\n<!doctype html>"), "is a web page"),
        (lambda path: path.touch(), "is empty"),
    ],
)
def test_a_sound_file_of_another_kind_is_called_what_it_is(tmp_path, write, cause):
    write(tmp_path / "w.pt")
    with pytest.raises(InputError, match=cause):
        load_weights(tmp_path / "w.pt")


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
    released = threading.Event()
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: released.wait())
    monkeypatch.setattr(assets, "HUB_PATIENCE_S", 0.1)
    assets._hub_answers.cache_clear()
    assert assets.onnx_path() == context.weights_path
    assert "STAND-IN" in capsys.readouterr().err
    released.set()


@pytest.fixture
def quick_export(monkeypatch):
    """Write a few bytes in place of the stand-in, whose export takes many seconds."""
    monkeypatch.setattr(assets, "_make_stand_in", dict)
    monkeypatch.setattr(assets, "write_onnx", lambda _weights, path: path.write_text("exported"))
    assets._temporary_folder.cache_clear()
    yield
    assets._temporary_folder.cache_clear()


@pytest.fixture
def unwritable_home(tmp_path, monkeypatch):
    """A state folder that lies inside a file. Root would ignore a folder's mode."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "file" / "home"))
    return tmp_path / "file" / "home"


def test_a_stand_in_that_is_there_is_found_without_writing(tmp_path, monkeypatch):
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path))
    stand_in = tmp_path / "weights" / assets.STAND_IN_FILE
    stand_in.parent.mkdir()
    stand_in.touch()
    os.utime(stand_in.parent, ns=(0, 0))
    assert assets.find_weights("seeded").path == stand_in
    assert stand_in.parent.stat().st_mtime_ns == 0  # not even a lock has come and gone


@pytest.mark.usefixtures("quick_export")
def test_a_state_folder_that_cannot_be_written_gives_a_temporary_stand_in(unwritable_home):
    with pytest.warns(UserWarning, match=f"cannot write {unwritable_home}.*TT_SCENESEG_HOME"):
        path = assets.find_weights("seeded").path
        assert assets.find_weights("seeded").path == path
    assert path.read_text() == "exported"


@pytest.mark.usefixtures("quick_export")
def test_with_nowhere_to_write_the_error_names_the_variable(unwritable_home, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(unwritable_home))
    with pytest.raises(InputError, match=f"cannot write {unwritable_home}.*TT_SCENESEG_HOME"):
        assets.find_weights("seeded")
