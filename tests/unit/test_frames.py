import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from tt_sceneseg.host.postprocess import postprocess
from tt_sceneseg.host.preprocess import prepare_image
from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.reference.config import SHIPPED_SAMPLE


def test_the_bytes_are_those_of_opencvs_resize():
    wanted = cv2.resize(cv2.imread(str(SHIPPED_SAMPLE)), (640, 320))
    assert np.array_equal(prepare_image(SHIPPED_SAMPLE).device_input(), wanted.reshape(1, 1, 320, 1920))
    assert np.array_equal(prepare_image(SHIPPED_SAMPLE, "rgb").pixels, wanted[..., ::-1])


@pytest.mark.parametrize(("mode", "suffix"), [("L", "png"), ("P", "png"), ("RGBA", "PNG"), ("CMYK", "JPG")])
def test_other_forms_show_the_same_picture(mode, suffix, tmp_path):
    converted = Image.open(SHIPPED_SAMPLE).convert(mode)
    converted.save(path := tmp_path / f"une rue déserte.{suffix}", quality=98)
    wanted = cv2.resize(np.asarray(converted.convert("RGB")), (640, 320))
    assert np.abs(prepare_image(path, "rgb").pixels.astype(int) - wanted).mean() < 2


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    cv2.imwrite(str(tmp_path / "deep.png"), np.full((8, 8), 100 * 257, np.uint16))
    assert (prepare_image(tmp_path / "deep.png").pixels == 100).all()


def test_the_shared_forms_load_upright(shared):
    samples = {sample.name: sample.image for sample in load_samples([str(shared / "image-forms")], "bgr")}
    assert len(samples) == 13
    for turned in ("Landscape_3", "Landscape_6"):
        assert np.abs(samples[turned].pixels.astype(int) - samples["Landscape_1"].pixels).mean() < 5


def test_two_samples_of_one_name_stay_two_and_strays_are_passed_over(tmp_path):
    for name in ("a/my road.png", "b/my road.PNG", "b/._my road.png", "b/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(SHIPPED_SAMPLE, tmp_path / name)
    names = [each.name for each in load_samples([str(tmp_path / part) for part in ("a", "b", "a/my road.png")], "bgr")]
    assert len(set(names)) == len(names) == 2 and all(name.startswith("my_road_") for name in names)


def test_masks_have_the_frames_size_and_ties_go_to_the_lowest_class():
    masks = postprocess(np.array([[[1, 1, 1], [0, 2, 2], [0, 0, 3]]], np.float32), (2, 6))
    assert masks.classes.tolist() == [[0, 0, 1, 1, 2, 2]] * 2
    assert masks.foreground.tolist() == [[0, 0, 255, 255, 0, 0]] * 2
