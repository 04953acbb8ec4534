"""Loads SceneSeg's weights from a file of any supported format, with every BatchNorm folded into its convolution."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from safetensors import SafetensorError

from tt_sceneseg.reference.config import LAYERS
from tt_sceneseg.reference.onnx_file import data_files, read_onnx
from tt_sceneseg.reference.parameters import LayerWeights, Weights
from tt_sceneseg.reference.state_dict import read_safetensors, read_torch
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError, WrongFile

SIGNATURE_BYTES = 64
ZIP_START = b"PK"
PICKLE_START = b"\x80"  # torch's older format
ONNX_START = b"\x08"  # the tag of its first field, the version of the format
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# What a download often gives in place of the weights, by how it starts.
OTHER_FILES = {
    b"version https://git-lfs": "is a Git LFS pointer, and not the weights; run `git lfs pull`",
    b"<": "is a web page; the download gave that in place of the weights",
    b"\x1f\x8b": "is compressed with gzip; unpack it",
}
MAX_CAUSE_LENGTH = 160  # of a parser's own message inside ours


class _Version(NamedTuple):
    """What changes when a file is written. It is part of each cache's key, so that a changed file is read again."""

    modified_ns: int
    size: int


def load_weights(path: str | Path) -> Weights:
    """Read SceneSeg's ONNX export, its state dict or its safetensors, as float32 arrays by layer key."""
    path = Path(path).expanduser().absolute()
    if path.is_dir():
        raise InputError(f"weights file {path} is a folder")
    if not path.is_file():
        raise InputError(f"weights file {path} does not exist")
    versions = tuple(_version_of(file) for file in _files_of(path, _version_of(path)) if file.is_file())
    return dict(_load(path, versions))


def weights_hash(path: Path) -> str:
    """Return the SHA-256 of a weights file together with its external data."""
    return files.sha256(*_files_of(path, _version_of(path)))


def is_onnx(path: Path) -> bool:
    return _reader_of(path) is read_onnx


def _version_of(path: Path) -> _Version:
    status = path.stat()
    return _Version(status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4)
def _files_of(path: Path, _version: _Version) -> list[Path]:
    """Return a weights file, and the files beside it in which it keeps tensors."""
    try:
        return [path, *data_files(path)] if is_onnx(path) else [path]
    except Exception:  # loading it will say what is wrong
        return [path]


def _reader_of(path: Path) -> Callable[[Path], Weights]:
    """Choose the reader by the file's content, because names are often wrong."""
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    if not start:
        raise WrongFile("is empty")
    if start[4:9] == b"\0\0\0\0{":  # the high half of a header's 64-bit length, and then its JSON
        return read_safetensors
    if start.startswith((ZIP_START, PICKLE_START)):
        return read_torch
    if start.startswith(ONNX_START):
        return read_onnx
    text = start.removeprefix(BYTE_ORDER_MARK).lstrip()
    for signature, description in OTHER_FILES.items():
        if text.startswith(signature):
            raise WrongFile(description)
    raise WrongFile("is neither ONNX nor .pth nor safetensors")


@lru_cache(maxsize=1)
def _load(path: Path, _versions: tuple[_Version, ...]) -> Weights:
    """Read a file, and check the shape and the values of every layer."""
    stored = _read(path)
    weights = {}
    for key, layer in LAYERS.items():
        weight = np.array(stored[key].weight, np.float32)
        bias = np.array(stored[key].bias, np.float32)
        if weight.shape != layer.shape or bias.shape != (layer.outputs,):
            raise InputError(f"weights file {path} is not SceneSeg: {key} is {weight.shape}, not {layer.shape}")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise InputError(f"weights file {path} has NaN or infinity in layer {key}")
        weights[key] = LayerWeights(weight, bias)
    return weights


def _read(path: Path) -> Weights:
    """Run the file's reader, and turn whatever it raises into a message that names the file."""
    try:
        read = _reader_of(path)
        return read(path)
    except WrongFile as error:
        raise InputError(f"weights file {path} {error}") from None
    except InputError as error:
        raise InputError(f"weights file {path} is not SceneSeg: {error}") from None
    except Exception as error:  # each parser has errors of its own
        first_line = str(error).strip().partition("\n")[0]
        cause = first_line[:MAX_CAUSE_LENGTH] or type(error).__name__
        is_cut = isinstance(error, EOFError | DecodeError | SafetensorError) or "central directory" in cause
        fault = "is truncated or damaged" if is_cut else "cannot be read"
        raise InputError(f"weights file {path} {fault}: {cause}") from None
