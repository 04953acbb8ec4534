"""Videos as `--samples` and `segment` read them."""

import select
import socket
import struct
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
from support.films import (
    B_FRAMES,
    add_sound,
    copied,
    film,
    number_in,
    numbered,
    seconds_of,
)
from support.videos import COUNT, KINDS, frames_of, sampled_numbers, shown_numbers, write_overlay

from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.host.video.reader import Video
from tt_sceneseg.host.video.source import Source
from tt_sceneseg.reference.config import SHIPPED_SAMPLE
from tt_sceneseg.system.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a sound file gets no warning

SPACED = [0, 7, 14, 21, 28, 35, 42, 49]


@pytest.mark.parametrize("name", KINDS)
def test_frames_samples_and_overlay_have_the_right_numbers_and_times(tmp_path, name):
    kind = KINDS[name]
    path = film(tmp_path / name, numbered(COUNT), **kind)
    assert shown_numbers(path) == {number: number for number in range(COUNT)}
    assert sampled_numbers(path) == SPACED
    milliseconds = kind.get("milliseconds", np.arange(COUNT) * 1000 / kind.get("rate", 10))
    assert seconds_of(write_overlay(path)) == pytest.approx(np.divide(milliseconds, 1000), abs=1e-3)


def test_a_trimmed_file_starts_where_its_edit_list_says(tmp_path):
    def half_a_second_earlier(_position, packet):
        packet.pts -= round(0.5 / packet.time_base)
        packet.dts -= round(0.5 / packet.time_base)

    whole = film(tmp_path / "whole.mp4", numbered(COUNT + 5), options=B_FRAMES)
    path = copied(whole, tmp_path / "trimmed.mp4", half_a_second_earlier)
    assert shown_numbers(path) == {number: number + 5 for number in range(COUNT)}
    assert sampled_numbers(path) == SPACED


def test_timestamps_in_the_order_of_storing_do_not_shuffle_the_frames(tmp_path):
    def as_stored(position, packet):
        packet.pts = packet.dts = round(position / 10 / packet.time_base)

    whole = film(tmp_path / "whole.mp4", numbered(COUNT), options=B_FRAMES)
    path = copied(whole, tmp_path / "copied.mp4", as_stored)
    assert shown_numbers(path) == {number: number for number in range(COUNT)}
    assert sampled_numbers(path) == SPACED
    assert seconds_of(write_overlay(path)) == pytest.approx(np.arange(COUNT) / 10)


@pytest.mark.parametrize("kind", ["b-frames.ts", "hevc.mov"])
def test_a_recording_that_starts_between_keyframes_is_numbered_from_its_first_picture(tmp_path, kind):
    path = film(tmp_path / "late.ts", numbered(COUNT + 12), **KINDS[kind])
    with av.open(path) as container:
        start = list(container.demux(video=0))[5].pos
    path.write_bytes(path.read_bytes()[start:])
    assert shown_numbers(path) == {number: number + 12 for number in range(COUNT)}
    assert sampled_numbers(path) == SPACED


def test_joined_recordings_of_two_sizes_are_one_video(tmp_path):
    frames = numbered(COUNT)
    first = film(tmp_path / "first.h264", frames[:20])
    second = film(tmp_path / "second.h264", [cv2.resize(frame, (128, 48)) for frame in frames[20:]])
    path = tmp_path / "joined.h264"
    path.write_bytes(first.read_bytes() + second.read_bytes())
    assert shown_numbers(path) == {number: number for number in range(COUNT)}
    assert seconds_of(write_overlay(path)) == pytest.approx(np.arange(COUNT) / 10)
    assert cv2.imread(str(tmp_path / "masks" / "joined_000020_classes.png")).shape[:2] == (48, 128)


@pytest.mark.parametrize("stated", [0, 20, 500])
def test_a_wrong_stated_count_changes_nothing(tmp_path, stated):
    path = film(tmp_path / "drive.avi", numbered(COUNT), "mjpeg", pix_fmt="yuvj420p")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, stated)
    struct.pack_into("<I", content, content.index(b"strh") + 40, stated)
    path.write_bytes(content)
    assert sampled_numbers(path) == SPACED


def test_samples_of_a_long_video_are_decoded_from_the_nearest_keyframes(tmp_path, monkeypatch):
    video = Video(film(tmp_path / "long.mp4", numbered(250), options=B_FRAMES))
    decoded = []
    decode_one = Source._decode_one
    monkeypatch.setattr(Source, "_decode_one", lambda source, packet: decoded.append(1) or decode_one(source, packet))
    assert all(number_in(pixels) == number for number, pixels in video.evenly_spaced(8))
    assert 8 <= len(decoded) <= 8 * 13


@pytest.mark.parametrize("suffix", ["mp4", "m4a", "mkv"])
def test_a_file_of_sound_alone_is_called_so(tmp_path, suffix):
    with av.open(tmp_path / f"talk.{suffix}", "w") as output:
        add_sound(output, 1)
    with pytest.raises(InputError, match="holds only sound"):
        load_samples([str(tmp_path / f"talk.{suffix}")], "bgr")


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le", "yuv444p"])
@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize("colorspace", [1, 6], ids=["BT.709", "BT.601"])
def test_colours_follow_the_files_depth_range_and_matrix(tmp_path, pix_fmt, color_range, colorspace):
    def tag(stream):
        stream.color_range = color_range
        stream.colorspace = colorspace

    for colour in [(20, 20, 20), (235, 235, 235), (40, 200, 60), (30, 50, 220)]:
        frame = np.full((32, 32, 3), colour, np.uint8)
        path = film(tmp_path / "drive.mkv", [frame], pix_fmt=pix_fmt, options={"qp": "0"}, prepare=tag)
        assert np.abs(frames_of(path)[0].astype(int) - frame).max() <= 4


@pytest.mark.parametrize("kind", ["interlaced.mts", "interlaced.mpg"])
def test_an_interlaced_frame_has_its_colour(tmp_path, kind):
    frame = np.full((64, 64, 3), (40, 200, 60), np.uint8)
    path = film(tmp_path / kind, [frame] * 3, **KINDS[kind])
    assert np.abs(frames_of(path)[0].astype(int) - frame).max() <= 4


def test_the_default_track_is_read_though_a_preview_comes_first(tmp_path):
    preview = film(tmp_path / "preview.mkv", numbered(2))
    drive = film(tmp_path / "drive.mkv", numbered(5))
    with av.open(preview) as first, av.open(drive) as second, av.open(tmp_path / "both.mkv", "w") as output:
        tracks = {source: output.add_stream_from_template(source.streams.video[0]) for source in (first, second)}
        tracks[second].disposition = av.stream.Disposition.default.value
        for source, track in tracks.items():
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = track
                output.mux(packet)
    assert list(frames_of(tmp_path / "both.mkv")) == list(range(5))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_turned_upright(tmp_path, degrees, mirrored):
    def tag(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    stored = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)
    path = film(tmp_path / "phone.mov", [stored] * 2, "png", pix_fmt="rgb24", prepare=tag)
    upright = np.rot90(stored, degrees // 90)
    if mirrored:
        upright = upright[:, ::-1]
    assert np.array_equal(frames_of(path)[1], upright)
    assert frames_of(write_overlay(path))[0].shape == upright.shape


@pytest.mark.parametrize("name", ["12:30:00.mp4", "concat:a|b.mp4", "100%d.mp4", "-rue déserte?.MP4", "\udcff.mp4"])
def test_nothing_in_a_name_has_a_meaning(tmp_path, name):
    folder = tmp_path / f"in {name}"
    folder.mkdir()
    path = film(tmp_path / "plain.mp4", numbered(3)).rename(folder / name)
    assert len(frames_of(write_overlay(path))) == 3


@pytest.mark.parametrize("suffix", ["mp4", "m3u8", "ffconcat"])
def test_a_playlist_opens_neither_files_nor_the_network(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    other = film(tmp_path / "other.ts", numbered(3))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        for target in (other.name, other, url):
            for playlist in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile '{target}'\n",
            ):
                (tmp_path / f"list.{suffix}").write_text(playlist)
                with pytest.raises(InputError, match="playlists are not followed"):
                    load_samples([f"list.{suffix}"], "bgr")
        waiting_connections, _, _ = select.select([server], [], [], 0)
    assert not waiting_connections


@pytest.mark.parametrize("side", [8200, 16000])
@pytest.mark.parametrize("suffix", ["avi", "mjpeg"])
def test_a_frame_over_the_limit_is_refused(tmp_path, suffix, side):
    path = film(tmp_path / f"huge.{suffix}", numbered(1), "mjpeg", pix_fmt="yuvj420p")
    content = bytearray(path.read_bytes())
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)  # the size in the JPEG's header
    if suffix == "avi":
        struct.pack_into("<II", content, content.index(b"strf") + 12, side, side)  # and in the track's
    path.write_bytes(content + bytes(1 << 20))
    with pytest.raises(InputError, match="too large: the limit is 64 million pixels"):
        load_samples([str(path)], "bgr")


def test_an_image_under_an_unusual_suffix_stays_an_image_and_loads_no_video_library(tmp_path):
    path = tmp_path / "frame.bin"
    path.write_bytes(SHIPPED_SAMPLE.read_bytes())
    script = (
        "import sys; from tt_sceneseg.host import masks, samples; "
        "print(samples.load_samples(sys.argv[1:], 'bgr')[0].name, 'av' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).split() == ["frame", "False"]
