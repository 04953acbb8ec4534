"""The frames of a run, each under a name that stays the same from night to night."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_sceneseg import files
from tt_sceneseg.errors import InputError
from tt_sceneseg.host.preprocess import PreparedImage, prepare_image
from tt_sceneseg.reference.config import SHIPPED_SAMPLE

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


@dataclass(frozen=True)
class Sample:
    name: str
    path: Path
    sha256: str
    image: PreparedImage


def load_samples(sources: Sequence[str], order: str) -> tuple[Sample, ...]:
    """Decode the given files and the images in the given folders; the shipped sample if none is given."""
    paths = list(dict.fromkeys(path for source in sources or [str(SHIPPED_SAMPLE)] for path in _images(source)))
    images = [prepare_image(path, order) for path in paths]
    taken = Counter(_name(path) for path in paths)
    samples = []
    for path, image in zip(paths, images, strict=True):
        suffix = f"_{hashlib.sha256(os.fsencode(path)).hexdigest()[:6]}" if taken[_name(path)] > 1 else ""
        samples.append(Sample(_name(path) + suffix, path, files.sha256(path), image))
    return tuple(samples)


def _name(path: Path) -> str:
    return re.sub(r"[^\w.-]", "_", unicodedata.normalize("NFC", path.stem))


def _images(source: str) -> list[Path]:
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if not path.is_dir():
        return [path]
    try:
        visible = sorted(item for item in path.iterdir() if not item.name.startswith(".") and not item.is_dir())
    except OSError as error:
        raise InputError(f"samples folder {path} cannot be read: {error.strerror}") from None
    if not (found := [item for item in visible if item.suffix.lower() in SUFFIXES]):
        raise InputError(f"samples folder {path} holds no images ({', '.join(sorted(SUFFIXES))})")
    return found
