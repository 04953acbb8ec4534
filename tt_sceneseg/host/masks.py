"""Reads the frames that `segment` is given, and writes their class maps and overlays."""

import warnings
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from tt_sceneseg.host.kinds import is_video
from tt_sceneseg.host.postprocess import overlay, resized
from tt_sceneseg.host.preprocess import decode
from tt_sceneseg.host.samples import frame_name, named_files
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

if TYPE_CHECKING:
    from tt_sceneseg.host.video.writer import VideoWriter


class Masks:
    """The files of one `segment` command. Call `write` for each item of `frames`, and `close` whatever happens."""

    def __init__(self, source: Path, output: Path) -> None:
        """Check the source, so that a bad one is refused before a model is loaded."""
        names = named_files([str(source)])
        self._output = output.expanduser().absolute()
        if source.expanduser().resolve() == self._output.resolve():
            raise InputError(f"the masks would lie among the frames in {source}; give another folder for them")
        first = next(iter(names))
        self._job: _VideoJob | _ImagesJob
        if is_video(first):
            self._job = _VideoJob(first, names[first], self._output)
        else:
            self._job = _ImagesJob(names, self._output)
        self._output.mkdir(parents=True, exist_ok=True)

    def frames(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name and the BGR pixels of each frame."""
        return self._job.frames()

    def write(self, name: str, frame: np.ndarray, classes: np.ndarray) -> Path:
        """Write a frame's overlay and its class map, both at the frame's size. Return the path of the class map."""
        classes = resized(classes, (frame.shape[0], frame.shape[1]))
        self._job.write_overlay(name, overlay(frame, classes))
        path = self._output / f"{name}_classes.png"
        _save_png(path, classes)
        return path

    def close(self) -> None:
        """Finish a video's overlay. It replaces an earlier one only if every frame has been written."""
        if isinstance(self._job, _VideoJob):
            self._job.close()


class _ImagesJob:
    """Reads images, and gives each an overlay of its own."""

    def __init__(self, names: dict[Path, str], output: Path) -> None:
        self._names = names
        self._output = output
        if len(names) == 1:
            decode(next(iter(names)))

    def frames(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the images. One that cannot be read is an error, but only after the others are done."""
        faults = []
        for path, name in self._names.items():
            try:
                yield name, decode(path)
            except InputError as error:
                faults.append(str(error))
        if len(faults) > 1:
            raise InputError(f"{faults[0]} (and {len(faults) - 1} more)")
        if faults:
            raise InputError(faults[0])

    def write_overlay(self, name: str, picture: np.ndarray) -> None:
        _save_png(self._output / f"{name}_overlay.png", picture)


class _VideoJob:
    """Reads a video, and writes its overlay as a video that has another name until it is whole."""

    def __init__(self, path: Path, name: str, output: Path) -> None:
        from tt_sceneseg.host.video.reader import Video

        self._video = Video(path)
        self._name = name
        self._whole = files.writable(output / f"{name}_overlay.mp4")
        self._partial = output / f"{name}_overlay_partial.mp4"
        self._writer: VideoWriter | None = None
        self._unwritten: dict[str, Fraction] = {}  # the time of each frame that has been read, until it is written
        self._has_read_all = False

    def frames(self) -> Iterator[tuple[str, np.ndarray]]:
        for frame in self._video.frames():
            name = frame_name(self._name, frame.number)
            self._unwritten[name] = frame.seconds
            yield name, frame.pixels
        self._has_read_all = True

    def write_overlay(self, name: str, picture: np.ndarray) -> None:
        from tt_sceneseg.host.video.writer import VideoWriter

        if self._writer is None:
            self._writer = VideoWriter(self._partial, self._video, (picture.shape[0], picture.shape[1]))
        self._writer.write(picture, self._unwritten[name])
        del self._unwritten[name]

    def close(self) -> None:
        writer = self._writer
        if writer is None:
            return
        self._writer = None
        writer.close()
        if self._has_read_all and not self._unwritten:
            self._partial.replace(self._whole)
        else:
            warnings.warn(f"the video was not finished; its overlay so far is {self._partial}", stacklevel=1)


def _save_png(path: Path, picture: np.ndarray) -> None:
    _succeeded, encoded = cv2.imencode(".png", picture)
    with files.replacing(path) as draft:
        draft.write_bytes(encoded.tobytes())
