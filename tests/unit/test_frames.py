"""Images and folders as they become samples, and logits as they become masks."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from support.films import film

from tt_sceneseg.host.postprocess import postprocess
from tt_sceneseg.host.preprocess import prepare_image
from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.reference.config import SHIPPED_SAMPLE
from tt_sceneseg.system.errors import InputError


def test_the_bytes_are_those_of_opencvs_resize():
    wanted = cv2.resize(cv2.imread(str(SHIPPED_SAMPLE)), (640, 320))
    assert np.array_equal(prepare_image(SHIPPED_SAMPLE).device_input(), wanted.reshape(1, 1, 320, 1920))
    assert np.array_equal(prepare_image(SHIPPED_SAMPLE, "rgb").pixels, wanted[..., ::-1])


@pytest.mark.parametrize(("mode", "suffix"), [("L", "png"), ("P", "png"), ("RGBA", "PNG"), ("CMYK", "JPG")])
def test_other_forms_show_the_same_picture(mode, suffix, tmp_path):
    converted = Image.open(SHIPPED_SAMPLE).convert(mode)
    path = tmp_path / f"une rue déserte.{suffix}"
    converted.save(path, quality=98)
    wanted = cv2.resize(np.asarray(converted.convert("RGB")), (640, 320))
    assert np.abs(prepare_image(path, "rgb").pixels.astype(int) - wanted).mean() < 2


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    cv2.imwrite(str(tmp_path / "deep.png"), np.full((8, 8), 100 * 257, np.uint16))
    assert (prepare_image(tmp_path / "deep.png").pixels == 100).all()


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_fewer_bits_in_sixteen_are_found_and_said(tmp_path, bits, suffix):
    path = tmp_path / f"deep.{suffix}"
    cv2.imwrite(str(path), cv2.imread(str(SHIPPED_SAMPLE)).astype(np.uint16) << (bits - 8))
    with pytest.warns(UserWarning, match=f"is read as {bits} bits"):
        assert np.array_equal(prepare_image(path).pixels, prepare_image(SHIPPED_SAMPLE).pixels)


def test_a_video_gives_evenly_spaced_frames(tmp_path):
    frames = [np.full((32, 48, 3), 10 * number, np.uint8) for number in range(15)]
    path = film(tmp_path / "drive %d.AVI", frames, "mjpeg", pix_fmt="yuvj420p")
    samples = load_samples([str(path)], "bgr")
    assert [sample.name for sample in samples] == [f"drive__d_{number:06d}" for number in range(0, 15, 2)]
    assert [sample.image.pixels.mean() for sample in samples] == pytest.approx(range(0, 150, 20), abs=3)
    path.write_text("no film")
    with pytest.raises(InputError, match="cannot be decoded"):
        load_samples([str(path)], "bgr")


def test_images_that_are_only_in_subfolders_are_pointed_to(tmp_path):
    below = tmp_path / "day" / "front"
    below.mkdir(parents=True)
    shutil.copy(SHIPPED_SAMPLE, below)
    with pytest.raises(InputError, match=f"subfolders.*{below}"):
        load_samples([str(tmp_path)], "bgr")


def test_the_shared_forms_load_upright(shared):
    samples = {sample.name: sample.image for sample in load_samples([str(shared / "image-forms")], "bgr")}
    assert len(samples) == 13
    for turned in ("Landscape_3", "Landscape_6"):
        assert np.abs(samples[turned].pixels.astype(int) - samples["Landscape_1"].pixels).mean() < 5


def test_two_samples_of_one_name_stay_two_and_strays_are_passed_over(tmp_path):
    for name in ("a/my road.png", "b/my road.PNG", "b/._my road.png", "b/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(SHIPPED_SAMPLE, tmp_path / name)
    sources = [str(tmp_path / part) for part in ("a", "b", "a/my road.png")]
    names = [sample.name for sample in load_samples(sources, "bgr")]
    assert len(set(names)) == len(names) == 2
    assert all(name.startswith("my_road_") for name in names)


def test_masks_have_the_frames_size_and_ties_go_to_the_lowest_class():
    masks = postprocess(np.array([[[1, 1, 1], [0, 2, 2], [0, 0, 3]]], np.float32), (2, 6))
    assert masks.classes.tolist() == [[0, 0, 1, 1, 2, 2]] * 2
    assert masks.foreground.tolist() == [[0, 0, 255, 255, 0, 0]] * 2
