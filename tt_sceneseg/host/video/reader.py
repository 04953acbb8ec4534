"""Reads a video's frames as upright 8-bit BGR, each with its number: all of them, or a few evenly spaced ones."""

import warnings
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from tt_sceneseg.host.video.contents import read_contents
from tt_sceneseg.host.video.numbering import Numbered, Timetable, counted, is_increasing, timetable_of
from tt_sceneseg.host.video.orientation import orientation_of
from tt_sceneseg.host.video.source import Rejected, Source, opened
from tt_sceneseg.system.errors import InputError

USUAL_RATE = Fraction(25)  # for a file that states none
OPENING_FRAMES = 12  # enough to meet B-frames, which show whether the timestamps are in the order of showing
MAX_PAUSE_S = 600  # a longer time between two frames is a jump of the recorder's clock
MAX_LISTED_FRAMES = 5  # in a warning


class Frame(NamedTuple):
    """One frame of a video."""

    number: int
    seconds: Fraction  # since the first frame
    pixels: np.ndarray


class Video:
    """A video file that has at least one frame that can be decoded."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reformatter = VideoReformatter()
        with opened(path) as source:
            self.time_base = source.stream.time_base or 1 / USUAL_RATE
            self.rate = _frame_rate(source)
            self.pixel_aspect = source.stream.sample_aspect_ratio or Fraction(1)
            frames = (frame for frame in source.decode(source.packets()) if not isinstance(frame, Rejected))
            first = next(frames, None)
            if first is None:
                raise InputError(f"video {path} has no frame that can be decoded")
            opening = [first.pts, *(frame.pts for frame in islice(frames, OPENING_FRAMES - 1))]
            may_reorder = source.decoder.has_b_frames
            has_a_packet_a_frame = _has_a_packet_a_frame(source, first)
            is_h264 = source.decoder.name == "h264"
        self._orientation = orientation_of(first)
        if self._orientation.transposes:
            self.pixel_aspect = 1 / self.pixel_aspect
        timestamps = [timestamp for timestamp in opening if timestamp is not None]
        self._has_timestamps = timestamps == opening and is_increasing(timestamps)
        self._contents = read_contents(path)
        self._timetable = None
        if self._has_timestamps and has_a_packet_a_frame:
            self._timetable = timetable_of(self._contents.packets, timestamps[0], may_reorder)
        # After damage, the decoder of H.264 drops frames with no error. With no timetable, only their count shows it.
        self._least_frames = 0
        if is_h264 and has_a_packet_a_frame and not self._timetable:
            self._least_frames = self._contents.count_from_first_keyframe()

    def frames(self) -> Iterator[Frame]:
        """Yield every frame that can be decoded, and warn of any damage."""
        self._warn_of_the_file()
        seconds = Fraction(0)
        previous = None
        for number, frame in self._decodable_frames():
            if previous is not None:
                previous_number, previous_frame = previous
                seconds += self._stated_interval(previous_frame, frame) or (number - previous_number) / self.rate
            previous = (number, frame)
            yield Frame(number, seconds, self._pixels(frame))

    def evenly_spaced(self, count: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the numbers and pixels of at most `count` frames from the first to the last, as `frames` has them."""
        self._warn_of_the_file()
        chosen = self._from_keyframes(self._timetable, count) if self._timetable else None
        if chosen is None:
            chosen = self._from_all_frames(count)
        for number, frame in chosen.items():
            yield number, self._pixels(frame)

    def _from_keyframes(self, timetable: Timetable, count: int) -> dict[int, av.VideoFrame] | None:
        """Decode only the packets that evenly spaced frames need. Return None if any of those is damaged.

        The other packets are read and dropped, because seeking is not exact in every format.
        """
        wanted = _spaced(range(len(timetable)), count)
        needed = {position for number in wanted for position in timetable.packets_for(number)}
        chosen = {}
        with opened(self.path) as source:
            for is_needed, stretch in groupby(enumerate(source.packets()), lambda placed: placed[0] in needed):
                if not is_needed:
                    continue
                for frame in source.decode(packet for _position, packet in stretch):
                    if isinstance(frame, Rejected) or frame.is_corrupt:
                        return None
                    number = timetable.number_of(frame)
                    if number is not None and number in wanted:
                        chosen[number] = frame
        return chosen if list(chosen) == wanted else None

    def _from_all_frames(self, count: int) -> dict[int, av.VideoFrame]:
        """Decode the video once to learn which frames it has, and once more to keep evenly spaced ones."""
        wanted = _spaced([number for number, _frame in self._decodable_frames()], count)
        return {number: frame for number, frame in self._numbered() if frame is not None and number in wanted}

    def _numbered(self) -> Iterator[Numbered]:
        with opened(self.path) as source:
            decoded = source.decode(source.packets())
            yield from self._timetable.numbered(decoded) if self._timetable else counted(decoded)

    def _decodable_frames(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield each frame with its number, and at the end warn of those that were lost or patched."""
        lost = []
        patched = []
        count = 0
        for number, frame in self._numbered():
            count += 1
            if frame is None:
                lost.append(number)
                continue
            if frame.is_corrupt:
                patched.append(number)
            yield number, frame
        if count < self._least_frames:
            dropped = self._least_frames - count
            self._warn(f"is damaged: the decoder dropped {dropped} of its frames, and those have no number")
        if lost:
            self._warn(f"is damaged: {_listed(lost)} cannot be decoded, and the others keep their numbers")
        if patched:
            self._warn(f"is damaged: the decoder patched {_listed(patched)}, which may show until the next keyframe")

    def _stated_interval(self, earlier: av.VideoFrame, later: av.VideoFrame) -> Fraction | None:
        """Return the seconds between two frames by their timestamps, if those make sense."""
        if not self._has_timestamps or earlier.pts is None or later.pts is None:
            return None
        interval = (later.pts - earlier.pts) * self.time_base
        return interval if 0 < interval <= MAX_PAUSE_S else None

    def _pixels(self, frame: av.VideoFrame) -> np.ndarray:
        """Convert a frame by its own colour matrix and range, and turn it upright."""
        try:
            converted = self._reformatter.reformat(frame, format="bgr24", interpolation="BICUBIC", threads=1)
        except av.FFmpegError:
            raise InputError(f"video {self.path} cannot be decoded: FFmpeg cannot convert its colours") from None
        return self._orientation.upright(converted.to_ndarray())

    def _warn_of_the_file(self) -> None:
        if self._contents.is_truncated:
            self._warn("is truncated: the frames before the cut are used")
        if self._contents.has_unreadable_parts:
            self._warn("is damaged, or was joined from pieces: frames may be missing, and those have no number")

    def _warn(self, fault: str) -> None:
        warnings.warn(f"video {self.path} {fault}", stacklevel=1)


def _frame_rate(source: Source) -> Fraction:
    """Return the frames a second. FFmpeg calls every raw stream 25, so there the codec's own statement counts."""
    is_raw = source.container.format.flags & cast(int, av.format.Flags.no_timestamps.value)
    stated = source.decoder.framerate if is_raw else source.stream.guessed_rate
    return stated or USUAL_RATE


def _has_a_packet_a_frame(source: Source, first: av.VideoFrame) -> bool:
    """Tell whether packets can stand for frames. H.264 may have one for each field, and VP8 has invisible frames."""
    if source.decoder.name == "h264":
        return not first.interlaced_frame
    return source.decoder.name != "vp8"


def _spaced(numbers: Sequence[int], count: int) -> list[int]:
    places = np.linspace(0, len(numbers) - 1, min(count, len(numbers))).round().astype(int)
    return [numbers[place] for place in places]


def _listed(numbers: Sequence[int]) -> str:
    """Name some frames, as in "frame 7" or "frames 1, 2, 3, 4, 5 and 9 more"."""
    noun = "frame" if len(numbers) == 1 else "frames"
    text = f"{noun} {', '.join(map(str, numbers[:MAX_LISTED_FRAMES]))}"
    if len(numbers) > MAX_LISTED_FRAMES:
        text += f" and {len(numbers) - MAX_LISTED_FRAMES} more"
    return text
