"""Lists a video's packets without decoding them, and finds out whether the file is whole.

A file's stated duration and number of frames are not used. They are often wrong in a sound file: a trimmed one counts
the frames that it hides, and the sound track may be the longer one.
"""

import struct
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import av

from tt_sceneseg.host.video.source import Log, Source, ffmpeg_log, opened

RIFF_HEADER = struct.Struct("<4sI")  # the word RIFF, and the number of bytes that follow
RIFF_SIZE_UNKNOWN = 0xFFFFFFFF
# Some of FFmpeg's readers skip damage without raising an error, and tell of it only in the log.
READERS_THAT_LOG_ERRORS = ("matroska,webm", "ogg", "asf")
WORDS_OF_LOST_DATA = (
    "Continuity check failed for pid {track} ",  # of a transport stream
    "edit unit sync lost",  # of MXF
    "freeing incomplete packet",  # of WMV
)
MATROSKA_ENDS_EARLY = "ended prematurely"


class PacketInfo(NamedTuple):
    """What the container says of one packet."""

    timestamp: int | None  # when its frame is shown, in ticks of the track's time base
    is_keyframe: bool
    is_hidden: bool  # an edit list cuts it out, though later frames may need it
    is_incomplete: bool


@dataclass(frozen=True)
class Contents:
    """A video's packets in the order of the file, and what is wrong with the file around them."""

    packets: list[PacketInfo]
    is_truncated: bool
    has_unreadable_parts: bool

    def count_from_first_keyframe(self) -> int:
        """Count the packets that a player should show. It cannot show those before the first keyframe."""
        from_keyframe = dropwhile(lambda packet: not packet.is_keyframe, self.packets)
        return sum(not packet.is_hidden for packet in from_keyframe)


def read_contents(path: Path) -> Contents:
    """Read through the whole file once."""
    with opened(path) as source, ffmpeg_log() as log:
        packets = [
            PacketInfo(packet.pts, packet.is_keyframe, packet.is_discard, packet.is_corrupt)
            for packet in source.packets()
        ]
        complaints = _complaints(source, source.opening_log + log)
        is_truncated = (
            any(MATROSKA_ENDS_EARLY in message for message in complaints)
            or any(packet.is_incomplete for packet in packets[-1:])
            or _index_points_past_the_end(source)
            or _riff_ends_early(path)
        )
        lacks_packets = bool(complaints) or source.read_errors > 0 or len(packets) < len(source.stream.index_entries)
    has_holes = any(packet.is_incomplete for packet in packets[:-1])
    return Contents(packets, is_truncated, has_holes or (lacks_packets and not is_truncated))


def _complaints(source: Source, log: Log) -> list[str]:
    """Return the logged messages that tell of lost data."""
    starts = tuple(words.format(track=source.stream.id) for words in WORDS_OF_LOST_DATA)
    return [
        message
        for level, origin, message in log
        if message.startswith(starts) or (origin in READERS_THAT_LOG_ERRORS and level <= av.logging.ERROR)
    ]


def _index_points_past_the_end(source: Source) -> bool:
    file_size = source.path.stat().st_size
    return any(entry.pos + entry.size > file_size for entry in source.stream.index_entries)


def _riff_ends_early(path: Path) -> bool:
    """Tell whether an AVI file is shorter than its RIFF chunks say. Its index is at its end, so a cut takes that."""
    file_size = path.stat().st_size
    position = 0
    with path.open("rb") as file:
        while position + RIFF_HEADER.size <= file_size:
            file.seek(position)
            word, size = RIFF_HEADER.unpack(file.read(RIFF_HEADER.size))
            if word != b"RIFF" or size == RIFF_SIZE_UNKNOWN:
                return False
            position += RIFF_HEADER.size + size
    return position > file_size
