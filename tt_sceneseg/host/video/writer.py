"""Writes a video that browsers play: H.264 in yuv420p, in an MP4 file that has its index at the front."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from tt_sceneseg.host.video.reader import Video
from tt_sceneseg.system.errors import InputError

MAX_TICKS_A_SECOND = 1_200_000  # MP4 has 31 bits for the ticks of one frame
# With `zerolatency` the encoder holds no frames back, so it needs little memory.
ENCODER_OPTIONS = {"crf": "20", "preset": "veryfast", "tune": "zerolatency"}
BT709_MATRIX = 1  # FFmpeg's AVCOL_SPC_BT709, for which PyAV has no name


class VideoWriter:
    """An MP4 file that is being written, with the timing and the pixel shape of another video."""

    def __init__(self, path: Path, like: Video, frame_hw: tuple[int, int]) -> None:
        self.path = path
        self._frame_hw = frame_hw
        self._tick = Fraction(1, min(like.time_base.denominator, MAX_TICKS_A_SECOND))
        self._usual_ticks = max(round(1 / like.rate / self._tick), 1)
        self._last_timestamp = -1
        self._reformatter = VideoReformatter()
        # The prefix keeps a colon in the name from being taken for a protocol.
        self._container = av.open(f"file:{path}", "w", format="mp4", container_options={"movflags": "+faststart"})
        self._stream = self._container.add_stream("libx264", like.rate, dict(ENCODER_OPTIONS))
        self._stream.time_base = self._tick

        encoder = self._stream.codec_context
        height, width = frame_hw
        encoder.height = height + height % 2  # yuv420p has one colour for each 2 x 2 pixels
        encoder.width = width + width % 2
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = self._tick
        encoder.sample_aspect_ratio = like.pixel_aspect
        # Without these tags a browser guesses the colours from the size.
        encoder.colorspace = BT709_MATRIX
        encoder.color_range = ColorRange.MPEG
        encoder.color_primaries = ColorPrimaries.BT709
        encoder.color_trc = ColorTrc.IEC61966_2_1

    def write(self, pixels: np.ndarray, seconds: Fraction) -> None:
        """Add a BGR frame that is shown from the given time on."""
        with self._explaining_errors():
            frame = self._reformatter.reformat(
                av.VideoFrame.from_ndarray(self._fitted(pixels), format="bgr24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            self._last_timestamp = max(round(seconds / self._tick), self._last_timestamp + 1)
            frame.pts = self._last_timestamp
            frame.time_base = self._tick
            self._encode(frame)

    def close(self) -> None:
        """Finish the file, and wait until it is on the disk."""
        with self._explaining_errors():
            with self._container:
                self._encode(None)
            with self.path.open("rb") as written:
                os.fsync(written.fileno())

    def _fitted(self, pixels: np.ndarray) -> np.ndarray:
        """Scale a frame to the size of the first, and repeat its last row or column where their number is odd."""
        height, width = self._frame_hw
        if pixels.shape[:2] != self._frame_hw:
            pixels = cv2.resize(pixels, (width, height))
        return cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._usual_ticks  # which counts only for the last frame; the others last until the next
            self._container.mux(packet)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}") from None
