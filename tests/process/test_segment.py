"""The command `segment`, from files to masks."""

import shutil
import signal
import subprocess

import cv2
import numpy as np
import pytest
from support.films import film, numbered, seconds_of
from support.processes import COMMAND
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


@pytest.mark.long
@pytest.mark.usefixtures("context")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_stopped_command_keeps_the_earlier_overlay(tmp_path, ending):
    source = film(tmp_path / "drive.mp4", numbered(100))
    masks = tmp_path / "masks"
    masks.mkdir()
    (masks / "drive_overlay.mp4").write_text("earlier")
    interruptible = ["env", "--default-signal=INT"]  # if pytest was started with `&`, its children ignore SIGINT
    command = [*interruptible, *COMMAND, "segment", source, "--output", masks, "--weights", "seeded"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as running:
        assert any("_classes.png" in line for line in running.stdout)
        running.send_signal(ending)
        _, complaints = running.communicate(timeout=120)
    assert running.returncode != 0
    assert (masks / "drive_overlay.mp4").read_text() == "earlier"
    if ending != signal.SIGKILL:
        assert "drive_overlay_partial.mp4" in complaints
        assert len(seconds_of(masks / "drive_overlay_partial.mp4")) == len(list(masks.glob("*_classes.png")))
