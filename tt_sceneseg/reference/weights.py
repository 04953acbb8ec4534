"""SceneSeg's weights from a file, with every BatchNorm folded into its convolution."""

import pickle
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from tt_sceneseg.errors import InputError
from tt_sceneseg.reference.config import BATCH_NORM_EPS, LAYERS
from tt_sceneseg.reference.onnx_file import read_onnx
from tt_sceneseg.reference.parameters import LayerWeights, Weights, fold_batch_norm


def load_weights(path: str | Path) -> Weights:
    """Read SceneSeg's ONNX export or its `.pth` state dict, as float32 arrays by layer key."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"weights file {path} {'is a folder' if path.is_dir() else 'does not exist'}")
    return dict(_load(path.absolute(), path.stat().st_mtime_ns, path.stat().st_size))


def is_state_dict(path: Path) -> bool:
    """Judged by content: torch writes a zip archive, or a pickle in its older format."""
    with path.open("rb") as stream:
        return stream.read(2) in (b"PK", b"\x80\x02")


@lru_cache(maxsize=1)
def _load(path: Path, *_version: int) -> Weights:
    try:
        found = _read_state_dict(path) if is_state_dict(path) else read_onnx(path)
    except InputError as error:
        raise InputError(f"weights file {path} is not SceneSeg: {error}") from None
    except Exception as error:  # each parser has errors of its own for a damaged file
        cause = str(error).strip().partition("\n")[0][:160]
        raise InputError(f"weights file {path} is truncated, unreadable, or neither ONNX nor .pth: {cause}") from None
    weights = {key: LayerWeights(*(np.array(part, np.float32) for part in found[key])) for key in LAYERS}
    for key, (weight, bias) in weights.items():
        if (weight.shape, bias.shape) != (LAYERS[key].shape, (LAYERS[key].outputs,)):
            raise InputError(f"weights file {path} is not SceneSeg: {key} is {weight.shape}, not {LAYERS[key].shape}")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise InputError(f"weights file {path} has NaN or infinity in layer {key}")
    return weights


def _read_state_dict(path: Path) -> Weights:
    import torch

    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError("it holds pickled objects, which are never run; save model.state_dict() instead") from None
    if not isinstance(state, Mapping):
        raise InputError(f"it holds a {type(state).__name__}, not a state dict")
    for wrapper in ("state_dict", "model_state_dict", "model"):
        if isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    tensors = {str(name).removeprefix("module."): value for name, value in state.items()}

    def array(name: str) -> np.ndarray:
        if name not in tensors:
            raise InputError(f"it has no tensor {name}")
        return tensors[name].detach().float().numpy()

    weights = {}
    for key, layer in LAYERS.items():
        weight = array(f"{layer.module}.weight")
        if layer.norm:
            scale, shift, mean, var = (
                array(f"{layer.norm}.{p}") for p in ("weight", "bias", "running_mean", "running_var")
            )
            weights[key] = fold_batch_norm(
                LayerWeights(weight, np.zeros(len(weight))), scale, shift, mean, var, BATCH_NORM_EPS
            )
        else:
            weights[key] = LayerWeights(weight, array(f"{layer.module}.bias"))
    return weights
