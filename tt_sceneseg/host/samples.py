"""Loads the frames of a run, each under a name that stays the same from night to night."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_sceneseg.host.kinds import IMAGE_SUFFIXES, has_image_suffix, has_video_suffix, is_video
from tt_sceneseg.host.preprocess import PreparedImage, prepare_image, prepared
from tt_sceneseg.reference.config import SHIPPED_SAMPLE
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

SAMPLES_OF_A_VIDEO = 8
PATH_DIGEST_LENGTH = 6  # of the suffix that tells files of one name apart


@dataclass(frozen=True)
class Sample:
    """One frame that probes can ask for."""

    name: str
    path: Path
    sha256: str  # of an image's file, or of the pixels of a video's frame
    image: PreparedImage


def load_samples(sources: Sequence[str], order: str) -> tuple[Sample, ...]:
    """Decode the given images and videos, and the images in the given folders; the shipped sample if none is given."""
    samples: list[Sample] = []
    for path, name in named_files(sources or [str(SHIPPED_SAMPLE)]).items():
        if is_video(path):
            samples.extend(_samples_of_video(path, name, order))
        else:
            image = prepare_image(path, order)
            samples.append(Sample(name, path, files.sha256(path), image))
    for name, count in Counter(sample.name for sample in samples).items():
        if count > 1:
            raise InputError(f"an image has the name of a video's frame, {name}; rename it")
    return tuple(samples)


def frame_name(video_name: str, number: int) -> str:
    return f"{video_name}_{number:06d}"


def named_files(sources: Sequence[str]) -> dict[Path, str]:
    """Return each file that the sources stand for, with a name that no other of them has."""
    names = {path: _plain_name(path) for source in sources for path in files_of(source)}
    uses = Counter(names.values())
    for path, name in names.items():
        if uses[name] > 1:
            digest = hashlib.sha256(os.fsencode(path)).hexdigest()
            names[path] = f"{name}_{digest[:PATH_DIGEST_LENGTH]}"
    return names


def _samples_of_video(path: Path, name: str, order: str) -> Iterator[Sample]:
    from tt_sceneseg.host.video.reader import Video

    for number, pixels in Video(path).evenly_spaced(SAMPLES_OF_A_VIDEO):
        digest = hashlib.sha256(pixels.tobytes()).hexdigest()
        yield Sample(frame_name(name, number), path, digest, prepared(pixels, order))


def _plain_name(path: Path) -> str:
    """Return a file's name without its suffix, and with `_` for each character that is awkward in a case's id."""
    return re.sub(r"[^\w.-]", "_", unicodedata.normalize("NFC", path.stem))


def files_of(source: str, what: str = "samples") -> list[Path]:
    """Return the images in a folder, or else the file itself. A message calls them `what`."""
    path = Path(os.path.normpath(Path(source).expanduser().absolute()))
    if not path.is_dir():
        return [path]
    try:
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(f"{what} folder {path} cannot be read: {error.strerror}") from None
    images = [entry for entry in entries if has_image_suffix(entry)]
    if not images:
        raise InputError(f"{what} folder {path} holds no images {_hint_for(entries)}")
    return images


def _hint_for(entries: Sequence[Path]) -> str:
    """Return the end of the message for a folder that has these entries and no image."""
    for subfolder in filter(Path.is_dir, entries):
        for path in subfolder.rglob("[!.]*"):
            if has_image_suffix(path):
                return (
                    f"of its own. There are some in subfolders, which are not searched: name one, such as {path.parent}"
                )
    for entry in entries:
        if has_video_suffix(entry):
            return f"but videos, which must be named one by one, such as {entry}"
    return f"({', '.join(sorted(IMAGE_SUFFIXES))})"
