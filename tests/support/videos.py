"""The kinds of video that the tests make, and what `segment` and `--samples` find in one."""

import hashlib
from contextlib import closing

import numpy as np
from support.films import (
    B_FRAMES,
    number_in,
)

from tt_sceneseg.host.masks import Masks
from tt_sceneseg.host.samples import load_samples

COUNT = 50
UNEVEN_MILLISECONDS = np.cumsum([0, *np.random.default_rng(0).choice([20, 40, 300], COUNT - 1)]).tolist()
HEVC = {"x265-params": "log-level=none:keyint=12:bframes=3:b-adapt=0:scenecut=0:pools=none:frame-threads=1"}
BACKGROUND = np.zeros((320, 640), np.uint8)

KINDS = {
    "b-frames.mp4": {"options": B_FRAMES},
    "b-frames.mkv": {"options": B_FRAMES},
    "b-frames.ts": {"options": B_FRAMES},
    "b-frames.avi": {"options": B_FRAMES},
    "b-frames.flv": {"options": B_FRAMES},
    "fragments.mp4": {"options": B_FRAMES, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "open-groups.mp4": {"options": {"x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}},
    "intra-refresh.ts": {"options": {"x264-params": "intra-refresh=1:keyint=12:bframes=0:scenecut=0"}},
    "interlaced.mts": {"options": {"x264-params": B_FRAMES["x264-params"] + ":tff=1"}},
    "interlaced.mpg": {"codec": "mpeg2video", "rate": 25, "options": {"flags": "+ildct+ilme", "bf": "2"}},
    "uneven.mp4": {"options": B_FRAMES, "milliseconds": UNEVEN_MILLISECONDS},
    "uneven.webm": {"codec": "libvpx-vp9", "milliseconds": UNEVEN_MILLISECONDS},
    "longer-sound.mkv": {"sound_seconds": 9},
    "longer-sound.mp4": {"sound_seconds": 9},
    "raw.h264": {"options": B_FRAMES},
    "raw.hevc": {"codec": "libx265", "options": HEVC},
    "raw.mjpeg": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "rate": 25},
    "raw.m2v": {"codec": "mpeg2video", "rate": 30},
    "hevc.mov": {"codec": "libx265", "options": HEVC},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "vp8.webm": {"codec": "libvpx"},
    "animated.gif": {"codec": "gif", "pix_fmt": "rgb8"},
    "animated.apng": {"codec": "apng", "pix_fmt": "rgb24"},
    "raw.264": {"container": "h264"},
    "unusual.bin": {"container": "mp4"},
    "no-suffix": {"container": "mpegts"},
}


def number_of(name):
    return int(name.rpartition("_")[2])


def frames_of(path):
    """Return the pixels of the frames that `segment` reads, by the numbers in their names."""
    return {number_of(name): frame for name, frame in Masks(path, path.parent / "masks").frames()}


def shown_numbers(path):
    return {number: number_in(frame) for number, frame in frames_of(path).items()}


def sampled_numbers(path):
    """Return the numbers of a video's samples, which must be the very frames that `segment` has under them."""
    frames = frames_of(path)
    samples = load_samples([str(path)], "bgr")
    for sample in samples:
        assert sample.sha256 == hashlib.sha256(frames[number_of(sample.name)].tobytes()).hexdigest(), sample.name
    return [number_of(sample.name) for sample in samples]


def write_overlay(path):
    with closing(Masks(path, path.parent / "masks")) as masks:
        for name, frame in masks.frames():
            masks.write(name, frame, BACKGROUND)
    (written,) = (path.parent / "masks").glob("*.mp4")
    assert written.name.endswith("_overlay.mp4")
    return written
