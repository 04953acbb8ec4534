"""Opens a video file, and gives its packets and its decoded frames as FFmpeg delivers them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from tt_sceneseg.host.preprocess import MAX_PIXELS
from tt_sceneseg.system.errors import InputError

MAX_READ_ERRORS_IN_A_ROW = 100
# A decoder refuses larger frames before it allocates them. It counts their padding too, so it gets some room.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS * 5 // 4)}
# Without these, the two decoders pass over damage in silence.
OPTIONS_BY_CODEC = {
    "mjpeg": {"err_detect": "explode"},  # or it fills the rest of a damaged frame with whatever was in memory
    "hevc": {"flags": "output_corrupt"},  # or it drops every frame that depends on a lost one
}
DECODER_REFUSES_SIZE = "exceeds specified max pixel count"  # in the log; the error itself has no cause

Log = list[tuple[int, str, str]]  # the level, origin and text of each of FFmpeg's messages


class Rejected(NamedTuple):
    """A packet that the decoder refused."""

    timestamp: int | None


class Source:
    """The video track of an open file, which can be read once from its start to its end."""

    def __init__(self, path: Path, container: InputContainer, opening_log: Log) -> None:
        self.path = path
        self.container = container
        self.opening_log = opening_log
        self.stream = _video_track(path, container)
        self.read_errors = 0
        self.decoder = self.stream.codec_context
        if any(DECODER_REFUSES_SIZE in message for _level, _origin, message in opening_log):
            raise self._too_large()
        self._require_allowed_size(self.decoder.width, self.decoder.height)
        self.decoder.options = DECODER_OPTIONS | OPTIONS_BY_CODEC.get(self.decoder.name, {})
        # With threads, errors are reported for the wrong packet, and damage is patched differently each time.
        self.decoder.thread_count = 1
        # PyAV has FFmpeg invent the timestamps that a file lacks, and those are wrong where frames are reordered.
        container.flags &= ~cast(int, av.container.Flags.gen_pts.value)

    def packets(self) -> Iterator[av.Packet]:
        """Yield the track's packets in the order of the file, going on past the parts that cannot be read."""
        errors_in_a_row = 0
        while errors_in_a_row < MAX_READ_ERRORS_IN_A_ROW:
            try:
                for packet in self.container.demux(self.stream):
                    if packet.size:
                        errors_in_a_row = 0
                        yield packet
                    elif packet.dts is None:  # PyAV's mark of the end
                        break
                return
            except av.FFmpegError:
                errors_in_a_row += 1
                self.read_errors += 1

    def decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame | Rejected]:
        """Yield the frames of consecutive packets in the order in which they are shown, and each refusal."""
        has_started = False
        for packet in chain(packets, [None]):  # None asks for the frames that the decoder has held back
            for frame in self._decode_one(packet):
                if isinstance(frame, Rejected):
                    yield frame
                elif has_started or frame.key_frame or not frame.is_corrupt:  # else it is grey, for lack of a keyframe
                    has_started = True
                    yield frame
        self.decoder.flush_buffers()

    def _decode_one(self, packet: av.Packet | None) -> Iterator[av.VideoFrame | Rejected]:
        try:
            frames = self.decoder.decode(packet)
        except av.FFmpegError:
            if packet is not None and not packet.is_discard:
                yield Rejected(packet.pts)
            return
        for frame in frames:
            self._require_allowed_size(frame.width, frame.height)
            yield frame

    def _require_allowed_size(self, width: int, height: int) -> None:
        if width * height > MAX_PIXELS:
            raise self._too_large()

    def _too_large(self) -> InputError:
        return InputError(f"video {self.path} is too large: the limit is {MAX_PIXELS // 10**6} million pixels a frame")


@contextmanager
def ffmpeg_log() -> Iterator[Log]:
    """Collect what FFmpeg logs in this thread, since some faults are told nowhere else."""
    level = av.logging.get_level()
    skips_repeats = av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.DEBUG)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips_repeats)


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    """Open a video, whose format is told by its content alone.

    FFmpeg gets the file's descriptor, so that nothing in its name is taken for a protocol or a pattern. It may use no
    other protocol, so that a playlist cannot make it open further files or the network.
    """
    if not path.is_file():
        raise InputError(f"video {path} does not exist")
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"video {path} cannot be read: {error.strerror}") from None
    with file:
        only_this_file = {"fd": str(file.fileno()), "protocol_whitelist": "fd"}
        try:
            with ffmpeg_log() as opening_log:
                container = av.open(
                    "fd:", container_options=only_this_file, options=DECODER_OPTIONS, metadata_errors="replace"
                )
        except av.FFmpegError:
            raise InputError(
                f"video {path} cannot be decoded: it is damaged or incomplete, or it is no video or image of a known "
                "format (playlists are not followed)"
            ) from None
        with container:
            yield Source(path, container, opening_log)


def _video_track(path: Path, container: InputContainer) -> av.VideoStream:
    """Return the video track that is marked as the default, or else the first. A cover picture is no track."""
    tracks = [track for track in container.streams.video if not track.disposition & Disposition.attached_pic]
    if not tracks:
        content = "only sound" if container.streams.audio else "no video track"
        raise InputError(f"video {path} has no frames: it holds {content}")
    chosen = next((track for track in tracks if track.disposition & Disposition.default), tracks[0])
    if chosen.codec_context is None:
        raise InputError(f"video {path} cannot be decoded: FFmpeg lacks its codec")
    return chosen
