"""The files of `segment`: the frames that it reads, and the masks that it writes."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from tt_sceneseg.host import video
from tt_sceneseg.host.postprocess import overlay, resized
from tt_sceneseg.host.preprocess import decode
from tt_sceneseg.host.samples import named_files
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError


class Masks:
    def __init__(self, source: Path, output: Path) -> None:
        self._names, self._output = named_files([str(source)]), output.expanduser().absolute()
        self._first = next(iter(self._names))
        self._rate = video.rate(self._first) if video.is_video(self._first) else None
        self._film: cv2.VideoWriter | None = None
        if source.expanduser().resolve() == self._output.resolve():
            raise InputError(f"the masks would lie among the frames in {source}; give another folder for them")
        if not self._rate and len(self._names) == 1:
            decode(self._first)
        self._output.mkdir(parents=True, exist_ok=True)

    def frames(self) -> Iterator[tuple[str, np.ndarray]]:
        """An image that cannot be read is an error, but only after the others are done."""
        faults = []
        for path, name in self._names.items():
            if self._rate:
                yield from ((f"{name}_{number:06d}", frame) for number, frame in enumerate(video.every_frame(path)))
                continue
            try:
                yield name, decode(path)
            except InputError as error:
                faults.append(str(error))
        if faults:
            raise InputError(faults[0] + f" (and {len(faults) - 1} more)" * (len(faults) > 1))

    def write(self, name: str, frame: np.ndarray, classes: np.ndarray) -> Path:
        """Returns the path of the class map."""
        classes = resized(classes, (frame.shape[0], frame.shape[1]))
        if self._rate:
            self._film_for(frame, self._rate).write(overlay(frame, classes))
        else:
            self._save(f"{name}_overlay.png", overlay(frame, classes))
        return self._save(f"{name}_classes.png", classes)

    def close(self) -> None:
        if self._film:
            self._film.release()

    def _film_for(self, frame: np.ndarray, rate: float) -> cv2.VideoWriter:
        if self._film is None:
            path = self._output / f"{self._names[self._first]}_overlay.mp4"
            self._film = cv2.VideoWriter(
                str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, frame.shape[1::-1]
            )
            if not self._film.isOpened():
                raise InputError(f"{path} cannot be written")
        return self._film

    def _save(self, name: str, picture: np.ndarray) -> Path:
        with files.replacing(self._output / name) as draft:
            draft.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        return self._output / name
