"""The video that `segment` writes."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from support.films import (
    film,
    numbered,
    seconds_of,
)
from support.videos import BACKGROUND, frames_of, write_overlay

from tt_sceneseg.host.masks import Masks
from tt_sceneseg.host.postprocess import overlay

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a sound file gets no warning


@pytest.mark.parametrize("rate", [Fraction(1, 5), Fraction(30000, 1001), Fraction(2997, 100), 240, 2000], ids=str)
@pytest.mark.parametrize("suffix", ["mp4", "avi", "h264"])
def test_the_overlay_has_the_rate_and_the_length_of_its_source(tmp_path, rate, suffix):
    if suffix == "avi":
        rate = min(rate, 1000)  # FFmpeg writes no faster AVI
    with av.open(write_overlay(film(tmp_path / f"drive.{suffix}", numbered(6), rate=rate))) as container:
        stream = container.streams.video[0]
        assert float(stream.duration * stream.time_base) == pytest.approx(float(6 / rate), rel=1e-4)
        assert stream.frames == 6


@pytest.mark.parametrize("size", [(33, 65), (1, 1), (720, 1280)])
def test_the_overlay_is_one_that_browsers_play_and_has_the_right_colours(tmp_path, size):
    frame = np.full((*size, 3), (30, 200, 120), np.uint8)
    written = write_overlay(film(tmp_path / "drive.mkv", [frame] * 2, "ffv1", pix_fmt="bgr0"))
    content = written.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(written) as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.name, decoder.pix_fmt) == ("h264", "yuv420p")
        assert (decoder.height, decoder.width) == tuple(side + side % 2 for side in size)
    assert np.abs(frames_of(written)[1].astype(int) - overlay(frame, np.zeros(size, int))[0, 0]).max() <= 4
    assert cv2.imread(str(tmp_path / "masks" / "drive_000001_classes.png")).shape[:2] == size


def test_the_overlay_keeps_pixels_that_are_not_square(tmp_path):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    with av.open(write_overlay(film(tmp_path / "wide.mp4", numbered(2), prepare=tag))) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


@pytest.mark.parametrize("written", [0, 1, 4])
def test_an_unfinished_segment_leaves_the_earlier_overlay(tmp_path, written):
    path = film(tmp_path / "drive.mp4", numbered(5))
    whole = write_overlay(path)
    earlier = whole.read_bytes()
    masks = Masks(path, whole.parent)
    frames = masks.frames()
    for _ in range(written):
        masks.write(*next(frames), BACKGROUND + 1)
    next(frames)  # the frame on which it fails
    assert whole.read_bytes() == earlier
    if written:
        with pytest.warns(UserWarning, match=r"so far is .*drive_overlay_partial\.mp4"):
            masks.close()
        assert len(seconds_of(whole.with_name("drive_overlay_partial.mp4"))) == written
    masks.close()
    assert whole.read_bytes() == earlier
    assert write_overlay(path) == whole  # which also finds that the partial one is gone
