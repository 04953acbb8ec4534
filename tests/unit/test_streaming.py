"""A stream of frames through one trace, with a small network in SceneSeg's place."""

import fcntl
import os
from functools import partial
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.host.postprocess import resized
from tt_sceneseg.probes.segmenter import mere_copy
from tt_sceneseg.runtime import Segmenter
from tt_sceneseg.runtime.frame_trace import FrameTrace
from tt_sceneseg.runtime.streaming import Streamer
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.model import TtSceneSeg


@pytest.fixture
def streamer():
    trace = FrameTrace(TorchBackend(), mere_copy)
    yield Streamer(trace.start, "bgr")
    trace.close()


def frame_of(number):
    return np.full((10 + number, 30, 3), number, np.uint8)


def numbers_of(class_maps):
    return [(int(classes.min()), int(classes.max()), len(classes) - 10) for classes in class_maps]


def test_each_frame_gets_its_own_class_map_at_its_own_size(streamer):
    assert numbers_of(streamer.class_maps(map(frame_of, range(5)))) == [(n, n, n) for n in range(5)]
    assert list(streamer.class_maps([])) == []


def test_an_endless_stream_is_read_one_frame_ahead(streamer):
    numbers = count()
    list(islice(streamer.class_maps(map(frame_of, numbers)), 3))
    assert next(numbers) == 4


def test_two_streams_in_turn_do_not_mix(streamer):
    pairs = zip(*(streamer.class_maps(map(frame_of, numbers)) for numbers in ([1, 2, 3], [7, 8, 9])), strict=True)
    assert [[int(classes[0, 0]) for classes in pair] for pair in pairs] == [[1, 7], [2, 8], [3, 9]]


@pytest.mark.parametrize("bad", [None, np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3)), np.zeros((0, 4, 3), np.uint8)])
def test_a_bad_frame_is_refused_after_the_good_ones_before_it(streamer, bad):
    stream = streamer.class_maps([frame_of(1), bad])
    assert numbers_of([next(stream)]) == [(1, 1, 1)]
    with pytest.raises(ValueError, match="a frame is a uint8 array"):
        next(stream)


@pytest.mark.parametrize("hw", [(1080, 1920), (1, 1), (319, 641), (721, 33), (2160, 3840)])
def test_a_class_map_is_enlarged_as_opencv_does_it(hw):
    classes = np.random.default_rng(0).integers(0, 3, (320, 640), np.uint8)
    assert np.array_equal(resized(classes, hw), cv2.resize(classes, hw[::-1], interpolation=cv2.INTER_NEAREST))


@pytest.mark.parametrize("argument", ["weights", "preset", "backend", "channel_order"])
def test_a_bad_argument_is_refused_before_anything_is_opened(argument):
    with pytest.raises((InputError, ValueError), match="nonsense"):
        Segmenter(**{"backend": "cpu", argument: "nonsense"})


def is_locked():
    (path,) = Path(os.environ["TT_SCENESEG_LOCKS"]).glob("*cpu*.lock")
    with path.open() as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.fixture
def new_segmenter(context, monkeypatch, tmp_path):
    monkeypatch.setenv("TT_SCENESEG_LOCKS", str(tmp_path))
    monkeypatch.setattr(TtSceneSeg, "classes", lambda model, frame: mere_copy(frame))
    with pytest.warns(UserWarning, match="STAND-IN"):
        yield partial(Segmenter, "seeded", "accurate", "cpu")


def test_the_lock_is_held_until_the_last_segmenter_ends_also_in_an_error(new_segmenter):
    with pytest.raises(ValueError, match="a frame is"), new_segmenter() as outer:
        with new_segmenter() as inner:
            assert numbers_of([inner(frame_of(2))]) == [(2, 2, 2)]
        assert is_locked()
        outer(None)
    assert not is_locked()


def test_a_failed_recording_gives_up_the_lock(new_segmenter, monkeypatch):
    monkeypatch.setattr(TtSceneSeg, "classes", lambda model, frame: 1 / 0)
    with pytest.raises(ZeroDivisionError), new_segmenter():
        pass
    assert not is_locked()


@pytest.mark.system
def test_each_replay_of_the_model_follows_its_own_frame(context):
    pixels = context.samples[0].image.pixels
    frames = [pixels, pixels[::-1]]
    with pytest.warns(UserWarning, match="STAND-IN"):
        segmenter = Segmenter("seeded", backend="cpu")
    with segmenter:
        found = list(segmenter.stream(frames))
    model = TtSceneSeg(context.weights, preset="fast")
    for frame, classes in zip(frames, found, strict=True):
        assert np.array_equal(classes, model.classes(frame.reshape(1, 1, 320, -1).copy())[0, 0])
    with pytest.raises(RuntimeError, match="inside its `with` block"):
        segmenter(pixels)
