"""The data, the picture and the timelines of a row, as files in the run's folder."""

import hashlib
import re
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tt_sceneseg.system import files
from tt_sceneseg.worker.messages import Measurement, Mismatch

ROOM_FOR_ROWS = 16 << 20  # what evidence must leave free on the disk


def keep(folder: Path, title: str, measurement: Measurement) -> dict[str, Path]:
    """Write the measurement's files. Returns those that could be written, by their column."""
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", title)[:100]
    name = f"{readable}-{hashlib.sha256(title.encode()).hexdigest()[:6]}"
    kept = {}
    try:
        if measurement.picture:
            kept["picture"] = _write(folder / f"{name}{measurement.picture.suffix}", measurement.picture.content)
        if measurement.timelines:
            kept["timelines"] = _write(folder / f"{name}.json.gz", measurement.timelines)
        if measurement.mismatch:
            kept["evidence"] = _write_data(folder / f"{name}.npz", measurement.mismatch)
    except OSError as error:
        warnings.warn(f"the evidence of {title} was not kept: {error.strerror or error}", stacklevel=1)
    return kept


def _write(path: Path, content: bytes) -> Path:
    _require_room(path.parent, len(content))
    with files.replacing(path) as draft:
        draft.write_bytes(content)
    return path


def _write_data(path: Path, mismatch: Mismatch) -> Path:
    arrays: dict[str, Any] = {f"input{index}": array for index, array in enumerate(mismatch.arrays)}
    arrays["output"] = mismatch.output
    arrays["expected"] = mismatch.expected
    _require_room(path.parent, sum(array.nbytes for array in arrays.values()))
    with files.replacing(path) as draft, draft.open("wb") as stream:
        np.savez(stream, **arrays)
    return path


def _require_room(folder: Path, size: int) -> None:
    if shutil.disk_usage(folder).free < size + ROOM_FOR_ROWS:
        raise OSError("the disk is nearly full, and rows come first")
