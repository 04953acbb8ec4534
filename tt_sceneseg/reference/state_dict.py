"""Reads SceneSeg's weights from a state dict: torch's own file, or safetensors. No code in a file is ever run."""

import argparse
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tt_sceneseg.reference.config import BATCH_NORM_EPS, LAYERS, PUBLISHED, STEM_KEY, Layer
from tt_sceneseg.reference.parameters import BatchNorm, LayerWeights, Weights, fold_batch_norm
from tt_sceneseg.system.errors import InputError, WrongFile

STEM_WEIGHT = f"{LAYERS[STEM_KEY].module}.weight"  # whatever stands before this name is the model's prefix
# What DataParallel, torch.compile, checkpointing and FSDP put into the names of the modules that they wrap.
WRAPPER_NAMES = re.compile(r"(?<![^.])(module|_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
# Where a checkpoint with several copies has the model itself, the most likely first.
USUAL_PREFIXES = ("", "state_dict.", "model_state_dict.", "model.")
NORM_TENSORS = ("weight", "bias", "running_mean", "running_var")  # in the order of `BatchNorm`
MAX_NESTING = 4  # of mappings inside a checkpoint


def read_safetensors(path: Path) -> Weights:
    from safetensors.torch import load_file

    return _weights_in(load_file(path))


def read_torch(path: Path) -> Weights:
    """Read a file of `torch.save` that holds a state dict, alone or inside a checkpoint."""
    import torch

    if zipfile.is_zipfile(path):
        _require_archive_of_tensors(path)
    try:
        with warnings.catch_warnings(), torch.serialization.safe_globals(_harmless_globals()), path.open("rb") as file:
            warnings.simplefilter("ignore")
            state = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        refused = re.search(r"GLOBAL (\S+)", str(error))
        objects = f"pickled objects ({refused[1]})" if refused else "pickled objects"
        raise WrongFile(f"holds {objects}, which are never run; torch.save(model.state_dict()) instead") from None
    if not isinstance(state, Mapping):
        raise InputError(f"it holds a {type(state).__name__}, not a state dict")
    return _weights_in(state)


def _harmless_globals() -> list[Any]:
    """Return what is needed to unpickle what training scripts save beside the tensors: arguments, and numpy numbers."""
    make_scalar = np.float64(0).__reduce__()[0]
    return [
        argparse.Namespace,
        np.dtype,
        (make_scalar, "numpy.core.multiarray.scalar"),  # its name in numpy 1
        (make_scalar, "numpy._core.multiarray.scalar"),
        *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
    ]


def _require_archive_of_tensors(path: Path) -> None:
    """Refuse a zip archive that `torch.save` did not write, and say what it is."""
    with zipfile.ZipFile(path) as archive:
        names = {Path(name).name for name in archive.namelist()}
    if "constants.pkl" in names:
        raise WrongFile(f"is TorchScript, as Autoware's traced .pt is, and holds code; use {PUBLISHED} or the .pth")
    if names & {"archive_format", "serialized_exported_program.json"}:
        raise WrongFile(f"is a program of torch.export, and holds code; use {PUBLISHED} or the .pth")
    if "data.pkl" not in names:
        raise WrongFile("is a zip archive, but not one of torch's; unpack it")


def _weights_in(state: Mapping[Any, Any]) -> Weights:
    """Find SceneSeg in a checkpoint, and return its weights."""
    all_tensors = dict(_flattened(state))
    prefix = _prefix_of_the_model(list(all_tensors))
    tensors = {name.removeprefix(prefix): tensor for name, tensor in all_tensors.items() if name.startswith(prefix)}
    weights = {key: _take_layer(tensors, layer) for key, layer in LAYERS.items()}
    _warn_of_leftovers(list(tensors))
    return weights


def _flattened(state: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each tensor in nested mappings under its dotted name, without the names of wrappers."""
    for name, value in state.items():
        if isinstance(value, Mapping) and depth < MAX_NESTING:
            yield from _flattened(value, f"{prefix}{name}.", depth + 1)
        elif hasattr(value, "detach"):
            yield WRAPPER_NAMES.sub("", f"{prefix}{name}"), value


def _prefix_of_the_model(names: list[str]) -> str:
    """Return what stands before the names of SceneSeg's tensors, choosing among several copies if there are any."""
    if not names:
        raise InputError(f"it has no tensor {STEM_WEIGHT}")
    prefixes = [name.removesuffix(STEM_WEIGHT) for name in names if name.endswith(STEM_WEIGHT)]
    if not prefixes:
        raise InputError(f"it has no tensor {STEM_WEIGHT}; its first is {names[0]}")
    for usual in USUAL_PREFIXES:
        if usual in prefixes:
            return usual
    if len(prefixes) > 1:
        raise WrongFile(f"holds SceneSeg several times, under {' and '.join(prefixes)}; save the one that you mean")
    return prefixes[0]


def _take_layer(tensors: dict[str, Any], layer: Layer) -> LayerWeights:
    """Remove a layer's tensors from `tensors`, and return them with its BatchNorm folded in."""
    weight = _take_array(tensors, f"{layer.module}.weight")
    bias_name = f"{layer.module}.bias"
    was_folded_before_saving = bias_name in tensors and f"{layer.norm}.weight" not in tensors
    if not layer.norm or was_folded_before_saving:
        return LayerWeights(weight, _take_array(tensors, bias_name))
    bias = _take_array(tensors, bias_name) if bias_name in tensors else np.zeros(len(weight))
    norm = BatchNorm(*(_take_array(tensors, f"{layer.norm}.{name}") for name in NORM_TENSORS))
    return fold_batch_norm(LayerWeights(weight, bias), norm, BATCH_NORM_EPS)


def _take_array(tensors: dict[str, Any], name: str) -> np.ndarray:
    if name not in tensors:
        raise InputError(f"it has no tensor {name}")
    tensor = tensors.pop(name)
    if not tensor.is_floating_point():
        raise WrongFile(f"is quantised ({name} is {tensor.dtype}); use {PUBLISHED} or the float .pth")
    return tensor.detach().float().numpy()


def _warn_of_leftovers(names: list[str]) -> None:
    """Warn of tensors that lie in SceneSeg's modules and that no layer took, since the model may be a variant."""
    top_modules = tuple({layer.module.partition(".")[0] + "." for layer in LAYERS.values()})
    spare = [name for name in names if name.startswith(top_modules) and not name.endswith("num_batches_tracked")]
    if spare:
        warnings.warn(f"{len(spare)} tensors of the weights file are not SceneSeg's, such as {spare[0]}", stacklevel=1)
