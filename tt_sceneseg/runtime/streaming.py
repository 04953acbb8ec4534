"""The host's part of a stream of frames, which it does while the device works."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tt_sceneseg.host.postprocess import resized
from tt_sceneseg.host.preprocess import prepared
from tt_sceneseg.runtime.frame_trace import Pending


class _Started(NamedTuple):
    """A frame that the device has been given."""

    result: Pending
    hw: tuple[int, int]  # at which it came


class Streamer:
    """Turns frames into class maps. `start` gives the device a frame of the network's size."""

    def __init__(self, start: Callable[[np.ndarray], Pending], channel_order: str) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # that the host has spent on each stage
        self._start = start
        self._channel_order = channel_order

    def class_maps(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield each frame's class map, in order. Only one frame is read ahead.

        While the device has a frame, the host enlarges the result before it, and reads and shrinks the frame after it.
        """
        source = iter(frames)
        earlier: _Started | None = None
        while True:
            try:
                with self.timing("reading"):
                    frame = next(source)
                with self.timing("shrinking"):
                    image = prepared(_checked(frame), self._channel_order)
            except StopIteration:
                break
            except Exception:
                if earlier:  # a bad frame does not cost the good one before it
                    yield self._class_map(earlier)
                raise
            if earlier:
                self._wait_for(earlier)  # `start` would wait too, but that would count as uploading
            with self.timing("uploading"):
                latest = _Started(self._start(image.pixels), image.frame_hw)
            if earlier:
                yield self._class_map(earlier)
            earlier = latest
        if earlier:
            yield self._class_map(earlier)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - started

    def _wait_for(self, frame: _Started) -> np.ndarray:
        with self.timing("waiting for the device"):
            return frame.result()

    def _class_map(self, frame: _Started) -> np.ndarray:
        classes = self._wait_for(frame)
        with self.timing("enlarging"):
            return resized(classes, frame.hw)


def _checked(frame: object) -> np.ndarray:
    wanted = "a frame is a uint8 array of shape (height, width, 3), in BGR"
    if not isinstance(frame, np.ndarray):
        raise ValueError(f"{wanted}, not {type(frame).__name__}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise ValueError(f"{wanted}, not {frame.dtype} of shape {frame.shape}")
    return frame
