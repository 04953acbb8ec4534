"""SceneSeg's weights from a file, with every BatchNorm folded into its convolution."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from safetensors import SafetensorError

from tt_sceneseg.reference.config import LAYERS
from tt_sceneseg.reference.onnx_file import data_files, read_onnx
from tt_sceneseg.reference.parameters import LayerWeights, Weights
from tt_sceneseg.reference.state_dict import read_safetensors, read_torch
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError, WrongFile

STRANGERS = {
    b"version https://git-lfs": "is a Git LFS pointer, and not the weights; run `git lfs pull`",
    b"<": "is a web page; the download gave that in place of the weights",
    b"\x1f\x8b": "is compressed with gzip; unpack it",
}


def load_weights(path: str | Path) -> Weights:
    """Read SceneSeg's ONNX export, its state dict or its safetensors, as float32 arrays by layer key."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"weights file {path} {'is a folder' if path.is_dir() else 'does not exist'}")
    return dict(_load(path, *(_version(each) for each in _files_of(path, _version(path)) if each.is_file())))


def weights_hash(path: Path) -> str:
    return files.sha256(*_files_of(path, _version(path)))


def is_onnx(path: Path) -> bool:
    return _reader_of(path) is read_onnx


def _version(path: Path) -> tuple[int, int]:
    return path.stat().st_mtime_ns, path.stat().st_size


@lru_cache(maxsize=4)
def _files_of(path: Path, _version: tuple[int, int]) -> list[Path]:
    try:
        return [path, *(data_files(path) if is_onnx(path) else ())]
    except Exception:  # loading it will say what is wrong
        return [path]


def _reader_of(path: Path) -> Callable[[Path], Weights]:
    """By its content: names are often wrong."""
    with path.open("rb") as stream:
        start = stream.read(64)
    if start[8:9] == b"{" and start[4:8] == bytes(4):
        return read_safetensors
    if start[:2] == b"PK" or start[:1] == b"\x80":  # a zip archive, or a pickle in torch's older format
        return read_torch
    if start[:1] == b"\x08":  # its first field, the version of the format
        return read_onnx
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    what = next((what for sign, what in STRANGERS.items() if text.startswith(sign)), None)
    raise WrongFile(what or ("is neither ONNX nor .pth nor safetensors" if start else "is empty"))


@lru_cache(maxsize=1)
def _load(path: Path, *_versions: tuple[int, int]) -> Weights:
    try:
        found = _reader_of(path)(path)
    except WrongFile as error:
        raise InputError(f"weights file {path} {error}") from None
    except InputError as error:
        raise InputError(f"weights file {path} is not SceneSeg: {error}") from None
    except Exception as error:  # each parser has errors of its own
        cause = str(error).strip().partition("\n")[0][:160]
        is_cut = isinstance(error, EOFError | DecodeError | SafetensorError) or "central directory" in cause
        state = "is truncated or damaged" if is_cut else "cannot be read"
        raise InputError(f"weights file {path} {state}: {cause or type(error).__name__}") from None
    weights = {key: LayerWeights(*(np.array(part, np.float32) for part in found[key])) for key in LAYERS}
    for key, (weight, bias) in weights.items():
        if (weight.shape, bias.shape) != (LAYERS[key].shape, (LAYERS[key].outputs,)):
            raise InputError(f"weights file {path} is not SceneSeg: {key} is {weight.shape}, not {LAYERS[key].shape}")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise InputError(f"weights file {path} has NaN or infinity in layer {key}")
    return weights
