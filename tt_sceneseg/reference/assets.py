"""Decides which weights file a run uses: the user's, the hub's, or one of the two stand-ins."""

import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from filelock import FileLock

from tt_sceneseg.reference import imagenet
from tt_sceneseg.reference.config import PUBLISHED
from tt_sceneseg.reference.onnx_file import write_onnx
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.reference.weights import is_onnx, load_weights
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

WEIGHTS_VARIABLE = "TT_SCENESEG_WEIGHTS"
HUB_REPO = "AutowareFoundation/SceneSeg"
HUB_FILE = PUBLISHED
HUB_PATIENCE_S = 5
STAND_IN_FILE = "stand-in-1.onnx"  # a new recipe needs a new name, or the cached file hides it
STAND_IN_NOTICE = "Using seeded STAND-IN weights: the real architecture, but not the trained network."
IMAGENET_FILE = "imagenet-1.onnx"
IMAGENET_NOTICE = (
    f"Using STAND-IN weights that segment nothing: the encoder of {imagenet.REPO}, which was trained on ImageNet, "
    "under a seeded decoder."
)
# The sources that are not SceneSeg's trained network, each with what a run says of it.
NOTICES = {"seeded": STAND_IN_NOTICE, "imagenet": IMAGENET_NOTICE}
HOME_ADVICE = "set TT_SCENESEG_HOME to a writable folder"
EXPORT_NAME_LENGTH = 16  # how much of a state dict's hash names its ONNX export


@dataclass(frozen=True)
class WeightsFile:
    """A weights file, and where it came from."""

    path: Path
    source: Literal["file", "hub", "seeded", "imagenet"]


def find_weights(choice: str = "auto") -> WeightsFile:
    """Return the file for `auto`, `hub`, `seeded`, `imagenet` or a path. Only `auto` falls back on another source."""
    choice = resolved(choice)
    if choice == "seeded":
        return _stand_in_file()
    if choice == "imagenet":
        return WeightsFile(_exported(IMAGENET_FILE, _make_imagenet_stand_in), "imagenet")
    if choice == "hub":
        return WeightsFile(_from_hub(), "hub")
    return WeightsFile(Path(choice).expanduser().absolute(), "file")


def resolved(choice: str) -> str:
    """Return the choice with `hub`, `seeded` or a path in place of `auto`. Nothing is downloaded, made or read."""
    if choice == "auto":
        choice = os.environ.get(WEIGHTS_VARIABLE) or "auto"
    if choice != "auto":
        return choice
    return "hub" if _cached_from_hub() or _hub_answers() else "seeded"


def onnx_path() -> Path:
    """Return an ONNX file of the weights that `auto` finds. A state dict is exported once."""
    file = find_weights()
    if file.source in NOTICES:
        print(NOTICES[file.source], file=sys.stderr)
    weights = load_weights(file.path)  # which also refuses a file that is not SceneSeg
    if is_onnx(file.path):
        return file.path
    digest = files.sha256(file.path)
    return _exported(f"{digest[:EXPORT_NAME_LENGTH]}.onnx", lambda: weights)


def imagenet_checkpoint() -> Path:
    """Return timm's own file of the encoder that `imagenet` has, and download it first if it is not cached."""
    if cached := _cached_from_hub(imagenet.REPO, imagenet.FILE, imagenet.REVISION):
        return cached
    return _downloaded(imagenet.REPO, imagenet.FILE, imagenet.REVISION, advice="`--weights seeded` needs no hub")


def _stand_in_file() -> WeightsFile:
    return WeightsFile(_exported(STAND_IN_FILE, _make_stand_in), "seeded")


def _make_stand_in() -> Weights:
    from tt_sceneseg.reference.stand_in import stand_in_weights  # brings torch, which takes seconds

    return stand_in_weights()


def _make_imagenet_stand_in() -> Weights:
    from tt_sceneseg.reference.stand_in import stand_in_weights

    return stand_in_weights(imagenet.read_encoder(imagenet_checkpoint()))


def _exported(name: str, make_weights: Callable[[], Weights]) -> Path:
    """Return the ONNX file of this name in our own folder, and write it first if it is not there.

    If that folder cannot be written, the file goes into a temporary one, so that the run can go on.
    """
    path = files.home() / "weights" / name
    try:
        return _written_once(path, make_weights)
    except OSError as error:
        fault = f"cannot write {path}: {error.strerror}"
    try:
        path = _written_once(Path(_temporary_folder().name, name), make_weights)
    except OSError:
        raise InputError(f"{fault}; {HOME_ADVICE}") from None
    warnings.warn(f"{fault}, so every run makes it again; {HOME_ADVICE}", stacklevel=1)
    return path


def _written_once(path: Path, make_weights: Callable[[], Weights]) -> Path:
    """Export weights to this path unless they are there. A file that is there is whole, and needs no lock."""
    if path.exists():
        return path
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():  # another run may have written it while this one waited
            with files.replacing(path) as draft:
                write_onnx(make_weights(), draft)
    return path


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that is deleted when this process ends."""
    return tempfile.TemporaryDirectory(prefix="tt-sceneseg-weights-")


def _cached_from_hub(repo: str = HUB_REPO, name: str = HUB_FILE, revision: str | None = None) -> Path | None:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(repo, name, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _from_hub() -> Path:
    """Return the published file. A cached copy comes first, so that the weights never change on their own."""
    return _cached_from_hub() or _downloaded(HUB_REPO, HUB_FILE, None, advice="give a path to the weights")


def _downloaded(repo: str, name: str, revision: str | None, advice: str) -> Path:
    """Download a file into the hub client's cache. `advice` ends the message if the hub does not have it."""
    import huggingface_hub as hub

    if not _hub_answers(repo, name, revision):
        raise InputError(f"{name} is not cached, and cannot be downloaded from {repo}; {advice}")
    try:
        return Path(hub.hf_hub_download(repo, name, revision=revision))
    except Exception as error:
        raise InputError(f"the download of {name} from {repo} failed: {error}") from None


@cache
def _hub_answers(repo: str = HUB_REPO, name: str = HUB_FILE, revision: str | None = None) -> bool:
    """Tell whether the hub says in time that it has the file.

    A thread asks, because the client's own time limit covers neither its retries nor name look-ups.
    """
    import huggingface_hub as hub

    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):
            hub.get_hf_file_metadata(hub.hf_hub_url(repo, name, revision=revision), timeout=HUB_PATIENCE_S)
            answered.set()

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(HUB_PATIENCE_S)
    return answered.is_set()
