"""SceneSeg's weights from a state dict: torch's own file, or safetensors. No code in a file is ever run."""

import argparse
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tt_sceneseg.reference.config import BATCH_NORM_EPS, LAYERS, PUBLISHED, STEM_KEY
from tt_sceneseg.reference.parameters import LayerWeights, Weights, fold_batch_norm
from tt_sceneseg.system.errors import InputError, WrongFile

ANCHOR = f"{LAYERS[STEM_KEY].module}.weight"
WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
USUAL = (
    "",
    "state_dict.",
    "model_state_dict.",
    "model.",
)  # where a checkpoint with several copies has the model itself
NORM = ("weight", "bias", "running_mean", "running_var")


def read_safetensors(path: Path) -> Weights:
    from safetensors.torch import load_file

    return _weights_in(load_file(path))


def read_torch(path: Path) -> Weights:
    import torch

    if zipfile.is_zipfile(path):
        _require_state_dict(path)
    # What training scripts save beside the tensors: their arguments, and numbers of numpy's.
    scalar: Any = np.float64(0).__reduce__()[0]
    harmless: list[Any] = [
        argparse.Namespace,
        np.dtype,
        *((scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    ]
    harmless += [type(np.dtype(kind)) for kind in ("float32", "float64", "int32", "int64")]
    try:
        with warnings.catch_warnings(), torch.serialization.safe_globals(harmless), path.open("rb") as stream:
            warnings.simplefilter("ignore")
            state = torch.load(stream, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        what = f" ({named[1]})" if named else ""
        raise WrongFile(
            f"holds pickled objects{what}, which are never run; torch.save(model.state_dict()) instead"
        ) from None
    if not isinstance(state, Mapping):
        raise InputError(f"it holds a {type(state).__name__}, not a state dict")
    return _weights_in(state)


def _require_state_dict(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        names = {Path(name).name for name in archive.namelist()}
    if "constants.pkl" in names:
        raise WrongFile(f"is TorchScript, as Autoware's traced .pt is, and holds code; use {PUBLISHED} or the .pth")
    if names & {"archive_format", "serialized_exported_program.json"}:
        raise WrongFile(f"is a program of torch.export, and holds code; use {PUBLISHED} or the .pth")
    if "data.pkl" not in names:
        raise WrongFile("is a zip archive, but not one of torch's; unpack it")


def _flattened(state: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, value in state.items():
        if isinstance(value, Mapping) and depth < 4:
            yield from _flattened(value, f"{prefix}{name}.", depth + 1)
        elif hasattr(value, "detach"):
            yield WRAPPERS.sub("", f"{prefix}{name}"), value


def _weights_in(state: Mapping[Any, Any]) -> Weights:
    tensors = dict(_flattened(state))
    prefixes = [name.removesuffix(ANCHOR) for name in tensors if name.endswith(ANCHOR)]
    if not prefixes:
        raise InputError(f"it has no tensor {ANCHOR}" + (f"; its first is {next(iter(tensors))}" if tensors else ""))
    usual = [each for each in USUAL if each in prefixes]
    if len(prefixes) > 1 and not usual:
        raise WrongFile(f"holds SceneSeg several times, under {' and '.join(prefixes)}; save the one that you mean")
    prefix = (usual or prefixes)[0]
    tensors = {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    def array(name: str) -> np.ndarray:
        if name not in tensors:
            raise InputError(f"it has no tensor {name}")
        if not (tensor := tensors.pop(name)).is_floating_point():
            raise WrongFile(f"is quantised ({name} is {tensor.dtype}); use {PUBLISHED} or the float .pth")
        return tensor.detach().float().numpy()

    weights = {}
    for key, layer in LAYERS.items():
        weight, has_bias = array(f"{layer.module}.weight"), not layer.norm or f"{layer.module}.bias" in tensors
        weights[key] = LayerWeights(weight, array(f"{layer.module}.bias") if has_bias else np.zeros(len(weight)))
        if layer.norm and (not has_bias or f"{layer.norm}.weight" in tensors):  # or else it was fused before saving
            scale, shift, mean, variance = (array(f"{layer.norm}.{part}") for part in NORM)
            weights[key] = fold_batch_norm(weights[key], scale, shift, mean, variance, BATCH_NORM_EPS)
    parts = tuple({layer.module.partition(".")[0] + "." for layer in LAYERS.values()})
    if spare := [name for name in tensors if name.startswith(parts) and not name.endswith("num_batches_tracked")]:
        warnings.warn(f"{len(spare)} tensors of the weights file are not SceneSeg's, such as {spare[0]}", stacklevel=1)
    return weights
