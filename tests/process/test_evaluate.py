"""The command `evaluate`, from files to the table and the page."""

import shutil

import cv2
import pytest
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.host.postprocess import resized
from tt_sceneseg.reference.config import SHIPPED_SAMPLE
from tt_sceneseg.reference.network import classes_in_float32


@pytest.mark.system
def test_float32_meets_its_own_mask_and_every_other_image_is_named(context, tmp_path):
    images, labels = tmp_path / "images", tmp_path / "labels"
    images.mkdir()
    labels.mkdir()
    for name in ("right", "unlabelled", "small"):
        shutil.copy(SHIPPED_SAMPLE, images / f"{name}.png")
    image = context.samples[0].image
    cv2.imwrite(str(images / "right.png"), image.pixels)
    classes = classes_in_float32(context.weights, image.pixels, "bgr")
    cv2.imwrite(str(labels / "right.png"), classes)
    cv2.imwrite(str(labels / "small.png"), resized(classes, (10, 10)))

    page = tmp_path / "worst.html"
    words = ["evaluate", images, labels, "--weights", "seeded", "--backend", "cpu", "--output", page]
    result = CliRunner().invoke(app, list(map(str, words)), env={"COLUMNS": "500"})
    assert result.exit_code == 2, result.output
    (overall,) = [line.split() for line in result.output.splitlines() if "overall" in line]
    assert overall[1] == "100.00" and 80 < float(overall[2]) < 100
    for told in (result.output, page.read_text()):
        assert "unlabelled.png has no label" in told and "small.png is 10 x 10" in told and "STAND-IN" in told
