"""The command `segment`, from files to masks."""

import shutil

import cv2
import numpy as np
import pytest
from support.films import film, seconds_of
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.host.postprocess import resized
from tt_sceneseg.reference.config import SHIPPED_SAMPLE
from tt_sceneseg.reference.network import SceneSeg, normalise


def segment(source, output):
    return CliRunner().invoke(app, ["segment", str(source), "--output", str(output), "--weights", "seeded"])


@pytest.mark.system
def test_a_folder_gets_the_references_masks_though_one_image_is_damaged(context, tmp_path):
    frames = tmp_path / "frames"
    frames.mkdir()
    (frames / "a.jpg").write_text("no picture")
    shutil.copy(SHIPPED_SAMPLE, frames / "b.png")
    result = segment(frames, tmp_path / "masks")
    assert result.exit_code == 2
    assert "a.jpg cannot be decoded" in result.output
    assert "STAND-IN" in result.output
    image = context.samples[0].image
    logits = SceneSeg(context.weights)(normalise(image.pixels, "bgr").float())
    wanted = logits[0].argmax(0).numpy().astype(np.uint8)
    classes = cv2.imread(str(tmp_path / "masks" / "b_classes.png"), cv2.IMREAD_UNCHANGED)
    assert (classes != resized(wanted, image.frame_hw)).mean() < 1e-3
    assert cv2.imread(str(tmp_path / "masks" / "b_overlay.png")).shape == (*image.frame_hw, 3)
    assert "another folder" in segment(frames, frames).output


@pytest.mark.long
def test_a_video_gets_a_class_map_for_each_frame_and_a_film(context, tmp_path):
    source = film(tmp_path / "drive.avi", [context.samples[0].image.pixels] * 2)
    masks = tmp_path / "masks"
    assert segment(source, masks).exit_code == 0
    assert sorted(path.name for path in masks.glob("*.png")) == [f"drive_00000{n}_classes.png" for n in (0, 1)]
    assert seconds_of(masks / "drive_overlay.mp4") == pytest.approx([0, 0.1])
