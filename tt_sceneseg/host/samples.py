"""The frames of a run, each under a name that stays the same from night to night."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_sceneseg.host import video
from tt_sceneseg.host.preprocess import PreparedImage, prepare_image, prepared
from tt_sceneseg.reference.config import SHIPPED_SAMPLE
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_FRAMES = 8


@dataclass(frozen=True)
class Sample:
    name: str
    path: Path
    sha256: str
    image: PreparedImage


def load_samples(sources: Sequence[str], order: str) -> tuple[Sample, ...]:
    """Decode the given images and videos, and the images in the given folders; the shipped sample if none is given."""
    samples = []
    for path, name in named_files(sources or [str(SHIPPED_SAMPLE)]).items():
        if video.is_video(path):
            for number, frame in video.evenly_spaced(path, VIDEO_FRAMES).items():
                digest = hashlib.sha256(frame.tobytes()).hexdigest()
                samples.append(Sample(f"{name}_{number:06d}", path, digest, prepared(frame, order)))
        else:
            image = prepare_image(path, order)
            samples.append(Sample(name, path, files.sha256(path), image))
    for name, count in Counter(sample.name for sample in samples).items():
        if count > 1:
            raise InputError(f"an image has the name of a video's frame, {name}; rename it")
    return tuple(samples)


def named_files(sources: Sequence[str]) -> dict[Path, str]:
    paths = list(dict.fromkeys(path for source in sources for path in _images(source)))
    taken = Counter(_name(path) for path in paths)
    suffixes = {path: f"_{hashlib.sha256(os.fsencode(path)).hexdigest()[:6]}" for path in paths}
    return {path: _name(path) + suffixes[path] * (taken[_name(path)] > 1) for path in paths}


def _name(path: Path) -> str:
    return re.sub(r"[^\w.-]", "_", unicodedata.normalize("NFC", path.stem))


def _images(source: str) -> list[Path]:
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if not path.is_dir():
        return [path]
    try:
        visible = sorted(item for item in path.iterdir() if not item.name.startswith("."))
    except OSError as error:
        raise InputError(f"samples folder {path} cannot be read: {error.strerror}") from None
    if found := [item for item in visible if _is_image(item)]:
        return found
    hint = f"({', '.join(sorted(SUFFIXES))})"
    if below := next(
        (each for item in visible if item.is_dir() for each in item.rglob("[!.]*") if _is_image(each)), None
    ):
        hint = f"of its own. There are some in subfolders, which are not searched: name one, such as {below.parent}"
    elif clip := next(filter(video.is_video, visible), None):
        hint = f"but videos, which must be named one by one, such as {clip}"
    raise InputError(f"samples folder {path} holds no images {hint}")


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()
