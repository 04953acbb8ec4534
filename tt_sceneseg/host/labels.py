"""Finds each image's label, and reads it as a class map."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tt_sceneseg.host.preprocess import decoding, require_whole_and_small
from tt_sceneseg.host.samples import files_of
from tt_sceneseg.reference.config import CLASSES
from tt_sceneseg.system.errors import InputError

# Autoware's colours in RGB, as its load_data_scene_seg.py joins them into SceneSeg's classes.
COLOURS = {
    "background": [(61, 93, 255), (61, 184, 255), (216, 255, 61), (0, 0, 0)],
    "foreground": [(255, 28, 145), (255, 61, 61), (255, 190, 61), (255, 116, 61)],
    "road": [(0, 255, 220)],
}
CLASS_OF_COLOUR = {colour: CLASSES.index(name) for name, colours in COLOURS.items() for colour in colours}
OF_SEGMENT = "_classes"  # ends the name of a class map that `segment` has written
NAMED_VALUES = 3  # in a message
PLACE_VALUES = np.array([1 << 16, 1 << 8, 1])  # turn a colour into one number


class Labels:
    """The labels in a folder, or a single one."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._paths = files_of(str(source), "labels")
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in self._paths:
            self._by_name[_name_of(path)].append(path)

    def path_for(self, image: Path, is_the_only_image: bool = False) -> Path:
        """Return the label that has the image's name. One image and one file of a label need not have the same."""
        if is_the_only_image and not self._source.is_dir():
            return self._paths[0]
        name = _name_of(image)
        found = [path for path in self._by_name[name] + self._by_name[name + OF_SEGMENT] if path != image]
        if not found:
            raise InputError(f"image {image} has no label: {self._source} has no {name}.png")
        if len(found) > 1:
            raise InputError(f"image {image} has more than one label: {' and '.join(map(str, found))}")
        return found[0]


def read_label(path: Path, frame_hw: Sequence[int]) -> np.ndarray:
    """Return the class of each pixel, from one of Autoware's colour maps or from an image of class indices."""
    with decoding(path):
        require_whole_and_small(path)
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
    height, width = frame_hw
    if image.size != (width, height):
        raise InputError(f"label {path} is {image.width} x {image.height}, and its image is {width} x {height}")
    if image.mode == "1":
        raise InputError(f"label {path} has one bit for each pixel, which cannot tell three classes apart")
    if image.mode in ("L", "LA", "I", "I;16", "I;16B", "F"):
        return _from_indices(path, np.atleast_3d(np.asarray(image))[..., 0])

    colours = np.asarray(image.convert("RGBA"))[..., :3]
    is_grey = (colours == colours[..., :1]).all()
    if is_grey and colours.max() < len(CLASSES):  # a palette's own order says nothing of these
        return colours[..., 0].copy()
    if image.mode == "P" and np.asarray(image).max() < len(CLASSES) and not _has_autowares_colours(colours):
        return np.asarray(image)  # its palette is only there to show the indices
    return _from_indices(path, colours[..., 0]) if is_grey else _from_colours(path, colours)


def _name_of(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem)


def _distinct(colours: np.ndarray) -> tuple[list[tuple[int, int, int]], np.ndarray]:
    """Return the colours that an image has, and each pixel's index among them."""
    numbers, indices = np.unique(colours @ PLACE_VALUES, return_inverse=True)
    distinct = [(number >> 16, number >> 8 & 255, number & 255) for number in numbers.tolist()]
    return distinct, indices.reshape(colours.shape[:2])


def _has_autowares_colours(colours: np.ndarray) -> bool:
    """Say whether any colour but black is one of Autoware's, be it with red and blue swapped."""
    distinct, _indices = _distinct(colours)
    return any(colour in CLASS_OF_COLOUR or colour[::-1] in CLASS_OF_COLOUR for colour in distinct if any(colour))


def _from_indices(path: Path, values: np.ndarray) -> np.ndarray:
    if unknown := [value for value in np.unique(values).tolist() if value not in range(len(CLASSES))]:
        meanings = ", ".join(f"{index} is {name}" for index, name in enumerate(CLASSES))
        raise InputError(f"label {path} has unknown class indices: {_some_of(unknown)}; {meanings}")
    return values.astype(np.uint8)


def _from_colours(path: Path, colours: np.ndarray) -> np.ndarray:
    distinct, indices = _distinct(colours)
    unknown = [colour for colour in distinct if colour not in CLASS_OF_COLOUR]
    if not unknown:
        return np.array([CLASS_OF_COLOUR[colour] for colour in distinct], np.uint8)[indices]
    message = f"label {path} has unknown colours, in RGB: {_some_of(unknown)}"
    if all(colour[::-1] in CLASS_OF_COLOUR for colour in distinct):
        message += "; they are Autoware's with red and blue swapped"
    elif len(unknown) > len(CLASS_OF_COLOUR):
        message += "; JPEG and smooth resizing both blend colours"
    raise InputError(message)


def _some_of(values: Sequence[object]) -> str:
    more = f" and {len(values) - NAMED_VALUES:,} more" if len(values) > NAMED_VALUES else ""
    return ", ".join(map(str, values[:NAMED_VALUES])) + more
