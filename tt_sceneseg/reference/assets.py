"""Which weights file a run uses: the user's, the hub's, or the seeded stand-in."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from filelock import FileLock

from tt_sceneseg.reference.config import PUBLISHED
from tt_sceneseg.reference.onnx_file import write_onnx
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.reference.weights import is_onnx, load_weights
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

WEIGHTS_VARIABLE = "TT_SCENESEG_WEIGHTS"
HUB_REPO, HUB_FILE = "AutowareFoundation/SceneSeg", PUBLISHED
HUB_PATIENCE_S = 5
STAND_IN_FILE = "stand-in-1.onnx"  # a new recipe needs a new name, or the cached file hides it
STAND_IN_NOTICE = "Using seeded STAND-IN weights: the real architecture, but not the trained network."


@dataclass(frozen=True)
class WeightsFile:
    path: Path
    source: Literal["file", "hub", "seeded"]


def find_weights(choice: str = "auto") -> WeightsFile:
    """`auto`, `hub`, `seeded` or a path. Only `auto` falls back."""
    if choice == "auto" and os.environ.get(WEIGHTS_VARIABLE):
        choice = os.environ[WEIGHTS_VARIABLE]
    if choice not in ("auto", "hub", "seeded"):
        return WeightsFile(Path(choice).expanduser().absolute(), "file")
    if choice != "seeded" and (path := _from_hub()):
        return WeightsFile(path, "hub")
    if choice == "hub":
        raise InputError(
            f"{HUB_FILE} is not cached, and cannot be downloaded from {HUB_REPO}; give a path to the weights"
        )
    return WeightsFile(_exported(STAND_IN_FILE, _stand_in), "seeded")


def onnx_path() -> Path:
    """An ONNX file of the weights that `auto` finds. A state dict is exported once."""
    found = find_weights()
    if found.source == "seeded":
        print(STAND_IN_NOTICE, file=sys.stderr)
    weights = load_weights(found.path)
    if not is_onnx(found.path):
        return _exported(f"{files.sha256(found.path)[:16]}.onnx", lambda: weights)
    return found.path


def _stand_in() -> Weights:
    from tt_sceneseg.reference.stand_in import stand_in_weights  # brings torch, which takes seconds

    return stand_in_weights()


def _exported(name: str, weights: Callable[[], Weights]) -> Path:
    path = files.home() / "weights" / name
    try:
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with files.replacing(path) as draft:
                    write_onnx(weights(), draft)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; set TT_SCENESEG_HOME to a writable folder") from None
    return path


@cache
def _from_hub() -> Path | None:
    import huggingface_hub as hub

    # The cached copy comes first, so that the weights do not change between nights on their own.
    if isinstance(cached := hub.try_to_load_from_cache(HUB_REPO, HUB_FILE), str):
        return Path(cached)
    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):
            hub.get_hf_file_metadata(hub.hf_hub_url(HUB_REPO, HUB_FILE), timeout=HUB_PATIENCE_S)
            answered.set()

    # The client's own time limit covers neither its retries nor name look-ups.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(HUB_PATIENCE_S)
    if not answered.is_set():
        return None
    try:
        return Path(hub.hf_hub_download(HUB_REPO, HUB_FILE))
    except Exception as error:
        raise InputError(f"the download of {HUB_FILE} from {HUB_REPO} failed: {error}") from None
