"""The data and the picture of a row, as files in the run's folder."""

import hashlib
import re
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tt_sceneseg.system import files
from tt_sceneseg.worker.messages import Measurement

ROOM_FOR_ROWS = 16 << 20  # what evidence must leave free on the disk


def keep(folder: Path, title: str, measurement: Measurement) -> dict[str, Path]:
    """The files that could be written, by the column that names them."""
    name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', title)[:100]}-{hashlib.sha256(title.encode()).hexdigest()[:6]}"
    kept = {}
    try:
        if measurement.picture:
            suffix, content = measurement.picture
            _require_room(folder, len(content))
            with files.replacing(path := folder / f"{name}{suffix}") as draft:
                draft.write_bytes(content)
            kept["picture"] = path
        if mismatch := measurement.mismatch:
            arrays: dict[str, Any] = {f"input{index}": array for index, array in enumerate(mismatch.arrays)}
            arrays |= {"output": mismatch.output, "expected": mismatch.expected}
            _require_room(folder, sum(array.nbytes for array in arrays.values()))
            with files.replacing(path := folder / f"{name}.npz") as draft, draft.open("wb") as stream:
                np.savez(stream, **arrays)
            kept["evidence"] = path
    except OSError as error:
        warnings.warn(f"the evidence of {title} was not kept: {error.strerror or error}", stacklevel=1)
    return kept


def _require_room(folder: Path, size: int) -> None:
    if shutil.disk_usage(folder).free < size + ROOM_FOR_ROWS:
        raise OSError("the disk is nearly full, and rows come first")
