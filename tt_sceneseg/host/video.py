"""Frames of a video file."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from tt_sceneseg.host.preprocess import MAX_PIXELS
from tt_sceneseg.system.errors import InputError

SUFFIXES = {".avi", ".h264", ".h265", ".hevc", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm"}
USUAL_RATE = 25.0


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    if not path.is_file():
        raise InputError(f"video {path} does not exist")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # our own message says what is wrong
    with path.open("rb") as stream:  # by its descriptor, so that nothing in its name is taken for a pattern
        video = cv2.VideoCapture(f"/proc/self/fd/{stream.fileno()}", cv2.CAP_FFMPEG)
    try:
        if not video.isOpened():
            raise InputError(f"video {path} cannot be decoded: it is damaged, or OpenCV lacks its codec")
        if video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise InputError(f"video {path} is too large: the limit is {MAX_PIXELS // 10**6} million pixels a frame")
        yield video
    finally:
        video.release()


def rate(path: Path) -> float:
    with _opened(path) as video:
        return each if 0 < (each := video.get(cv2.CAP_PROP_FPS)) <= 1000 else USUAL_RATE


def every_frame(path: Path) -> Iterator[np.ndarray]:
    with _opened(path) as video:
        count = 0
        while (read := video.read())[0]:
            count += 1
            yield read[1]
        _require_some(path, count, video.get(cv2.CAP_PROP_FRAME_COUNT))


def evenly_spaced(path: Path, count: int) -> dict[int, np.ndarray]:
    """By their numbers, from the first to the last. Where the file's own count is wrong, they are counted."""
    with _opened(path) as video:
        stated, found = int(max(video.get(cv2.CAP_PROP_FRAME_COUNT), 0)), {}
        for number in _spaced(stated, count):
            if video.set(cv2.CAP_PROP_POS_FRAMES, number) and (read := video.read())[0]:
                found[number] = read[1]
    if found and len(found) == len(_spaced(stated, count)):
        return found
    wanted = _spaced(sum(1 for _ in every_frame(path)), count)
    return {number: frame for number, frame in enumerate(every_frame(path)) if number in wanted}


def _spaced(length: int, count: int) -> list[int]:
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


def _require_some(path: Path, count: int, stated: float) -> None:
    if not count:
        raise InputError(f"video {path} has no frame that can be decoded")
    if count < 0.9 * stated:
        warnings.warn(f"video {path} ends after {count} of its {stated:.0f} frames", stacklevel=1)
