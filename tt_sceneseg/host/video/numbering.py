"""Gives each frame of a video its number: its place in the order in which the frames are shown, from 0.

A frame that cannot be decoded keeps its number, so that damage does not rename the frames after it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import av

from tt_sceneseg.host.video.contents import PacketInfo
from tt_sceneseg.host.video.source import Rejected

MAX_REORDERING = 32  # no codec stores a frame further than this from its place in the order of showing


class Numbered(NamedTuple):
    """A number, and its frame unless that could not be decoded."""

    number: int
    frame: av.VideoFrame | None


class Timetable:
    """The number of every frame, known before it is decoded from the rank of its packet's timestamp."""

    def __init__(self, packets: Sequence[PacketInfo], position_of: dict[int, int]) -> None:
        """`position_of` has the place in `packets` for the timestamp of each frame."""
        self._packets = packets
        self._position_of = position_of
        self._timestamps = sorted(position_of)
        self._number_of = {timestamp: number for number, timestamp in enumerate(self._timestamps)}

    def __len__(self) -> int:
        return len(self._timestamps)

    def number_of(self, frame: av.VideoFrame) -> int | None:
        return None if frame.pts is None else self._number_of.get(frame.pts)

    def packets_for(self, number: int) -> range:
        """Return the positions of the packets that a frame needs, from a keyframe up to its own."""
        timestamp = self._timestamps[number]
        last = self._position_of[timestamp]
        for first in range(last, 0, -1):
            packet = self._packets[first]
            # A frame that is stored after a keyframe but shown before it needs the keyframe before that one.
            if packet.is_keyframe and packet.timestamp is not None and packet.timestamp <= timestamp:
                return range(first, last + 1)
        return range(last + 1)

    def numbered(self, decoded: Iterable[av.VideoFrame | Rejected]) -> Iterator[Numbered]:
        """Yield every number in order, given all that the decoder makes of the whole video."""
        next_number = 0
        for frame in decoded:
            if isinstance(frame, Rejected):
                continue
            number = self.number_of(frame)
            if number is None or number < next_number:  # damage can make a decoder repeat or delay a frame
                continue
            yield from (Numbered(lost, None) for lost in range(next_number, number))
            yield Numbered(number, frame)
            next_number = number + 1
        yield from (Numbered(lost, None) for lost in range(next_number, len(self)))


def timetable_of(packets: Sequence[PacketInfo], first_timestamp: int, may_reorder: bool) -> Timetable | None:
    """Return the timetable of a video that has one packet for each frame, unless its timestamps cannot be trusted.

    `first_timestamp` is that of the first frame that was decoded. `may_reorder` says that the video may have B-frames.
    """
    position_of: dict[int, int] = {}
    for position, packet in enumerate(packets):
        if packet.is_hidden:
            continue
        if packet.timestamp is None or packet.timestamp in position_of:
            return None
        position_of[packet.timestamp] = position
    as_stored = list(position_of)
    if may_reorder and is_increasing(as_stored):  # as when a raw stream was copied into a container
        return None
    keyframes = [timestamp for timestamp in as_stored if packets[position_of[timestamp]].is_keyframe]
    if not is_increasing(keyframes) or _has_strays(as_stored):  # as when recordings were joined
        return None
    # A recording that starts between two keyframes begins with packets that no player can show. They get no number.
    start = min([first_timestamp, *keyframes[:1]])
    return Timetable(packets, {timestamp: position_of[timestamp] for timestamp in as_stored if timestamp >= start})


def is_increasing(timestamps: Sequence[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(timestamps))


def _has_strays(timestamps: Sequence[int]) -> bool:
    """Tell whether a timestamp is further from its place in sorted order than B-frames can explain."""
    places = sorted(range(len(timestamps)), key=timestamps.__getitem__)
    return any(abs(place - rank) > MAX_REORDERING for rank, place in enumerate(places))


def counted(decoded: Iterable[av.VideoFrame | Rejected]) -> Iterator[Numbered]:
    """Yield every number in order for a video that has no timetable, by counting frames and refused packets."""
    number = 0
    waiting: list[Rejected] = []
    for frame in decoded:
        if isinstance(frame, Rejected):
            waiting.append(frame)
            continue
        # The decoder holds frames back, so a refusal can arrive before frames that are shown earlier.
        lost = [packet for packet in waiting if _is_shown_before(packet, frame)]
        waiting = [packet for packet in waiting if packet not in lost and packet.timestamp != frame.pts]
        if number > 0:  # refusals before the first frame are those of a recording that starts between keyframes
            yield from (Numbered(number + offset, None) for offset in range(len(lost)))
            number += len(lost)
        yield Numbered(number, frame)
        number += 1
    yield from (Numbered(number + offset, None) for offset in range(len(waiting)))


def _is_shown_before(packet: Rejected, frame: av.VideoFrame) -> bool:
    return packet.timestamp is None or frame.pts is None or packet.timestamp < frame.pts
