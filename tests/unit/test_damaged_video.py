"""A damaged video is called so, and its other frames keep their numbers."""

import av
import numpy as np
import pytest
from support.films import (
    B_FRAMES,
    blank_out,
    film,
    numbered,
    packet_bytes,
    seconds_of,
)
from support.videos import COUNT, KINDS, frames_of, sampled_numbers, shown_numbers, write_overlay

from tt_sceneseg.host.samples import load_samples

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a sound file gets no warning


@pytest.mark.parametrize(
    ("name", "kind", "lost"),
    [
        ("drive.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}, 0),
        ("drive.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}, 21),
        ("drive.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}, 49),
        ("drive.mp4", {"options": B_FRAMES}, 21),
        ("drive.mkv", {"options": B_FRAMES}, 21),
        ("drive.mp4", KINDS["interlaced.mts"], 21),
        ("drive.mp4", KINDS["hevc.mov"], 21),
    ],
)
def test_a_lost_frame_is_named_and_the_others_keep_their_numbers_and_times(tmp_path, name, kind, lost):
    path = film(tmp_path / name, numbered(COUNT), **kind)
    blank_out(path, packet_bytes(path, lost))
    kept = [number for number in range(COUNT) if number != lost]
    with pytest.warns(UserWarning, match=f"is damaged: frame {lost} cannot be decoded"):
        assert shown_numbers(path) == {number: number for number in kept}
        assert len(sampled_numbers(path)) == 8
        assert seconds_of(write_overlay(path)) == pytest.approx(np.subtract(kept, kept[0]) / 10)


def test_a_frame_that_the_decoder_patches_is_named(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8))
    path = film(tmp_path / "drive.mp4", noise, options=B_FRAMES)
    keyframe = packet_bytes(path, 12)
    blank_out(path, slice(keyframe.start + 200, keyframe.stop - 200))
    with pytest.warns(UserWarning, match="is damaged: the decoder patched frames? 12"):
        assert list(frames_of(path)) == list(range(20))


def test_half_a_jpeg_is_a_lost_frame(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8))
    path = film(tmp_path / "drive.avi", noise, "mjpeg", pix_fmt="yuvj420p")
    content = bytearray(path.read_bytes())
    end = packet_bytes(path, 1).stop
    content[end - 400 : end - 2] = b"\xff\x00" * 199  # which is no Huffman code
    path.write_bytes(content)
    with pytest.warns(UserWarning, match="frame 1 cannot be decoded"):
        assert sampled_numbers(path) == [0, 2]


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mkv", "libx264"), ("avi", "libx264"), ("ts", "libx264"), ("wmv", "wmv2"), ("ogv", "libvpx")],
)
def test_a_hole_in_the_container_is_told_and_passed(tmp_path, suffix, codec):
    path = film(tmp_path / f"drive.{suffix}", numbered(200), codec, options={"g": "10", "bf": "0"})
    middle = path.stat().st_size * 2 // 3
    blank_out(path, slice(middle, middle + 600))
    with pytest.warns(UserWarning, match="is damaged"):
        shown = list(shown_numbers(path).values())
    assert len(shown) < 200
    assert shown[-1] == 199


def test_frames_that_the_decoder_drops_from_a_raw_stream_are_counted(tmp_path):
    path = film(tmp_path / "drive.h264", numbered(COUNT), options={"x264-params": "bframes=3:b-adapt=0:scenecut=0"})
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    blank_out(path, slice(starts[25], starts[37]))
    with pytest.warns(UserWarning, match="is damaged") as heard:
        frames = frames_of(path)
    packets_left = COUNT - 12
    assert f"dropped {packets_left - len(frames)} of its frames" in str(heard[0].message)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("drive.mp4", {"container_options": {"movflags": "faststart"}}),
        ("drive.mkv", {}),
        ("drive.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
@pytest.mark.parametrize("last", [20, 47])
def test_a_truncated_file_is_called_so(tmp_path, name, kind, last):
    path = film(tmp_path / name, numbered(COUNT), options={"bf": "0"}, **kind)
    path.write_bytes(path.read_bytes()[: packet_bytes(path, last).stop])
    with pytest.warns(UserWarning, match="is truncated"):
        assert list(shown_numbers(path).values()) == list(range(last + 1))
    with pytest.warns(UserWarning, match="is truncated"):
        assert load_samples([str(path)], "bgr")[-1].name == f"drive_{last:06d}"
