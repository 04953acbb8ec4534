"""Scores float32 and a preset against labels, and makes a page of the worst frames."""

import base64
import statistics
from pathlib import Path
from typing import NamedTuple

import cv2
import jinja2
import numpy as np

from tt_sceneseg.host.iou import FOREGROUND, OVERALL, ious
from tt_sceneseg.host.postprocess import overlay, resized
from tt_sceneseg.host.preprocess import prepared
from tt_sceneseg.reference.config import CLASSES, INPUT_HW
from tt_sceneseg.results.render.wording import Table

SHOWN_FRAMES = 12
TEMPLATE = Path(__file__).with_name("evaluation.html")


class Scores(NamedTuple):
    """The IoUs of one image, by class."""

    name: str
    float32: dict[str, float]
    preset: dict[str, float]

    @property
    def rank(self) -> tuple[float, float]:
        """The worst frame has the lowest. The foreground comes first, since it is the class that matters."""
        return self.preset[FOREGROUND], self.preset[OVERALL]


class Shown(NamedTuple):
    """A frame on the page."""

    scores: Scores
    pictures: list[str]  # as `data:` URLs: with the label, with float32's classes, and with the preset's


class Evaluation:
    """Takes frames one by one, and keeps pictures only of the worst."""

    def __init__(self, preset: str) -> None:
        self.preset = preset
        self.scores: list[Scores] = []
        self.faults: list[str] = []  # why each image that has no score has none
        self._worst: list[Shown] = []

    def add(self, name: str, frame: np.ndarray, label: np.ndarray, float32: np.ndarray, of_preset: np.ndarray) -> None:
        """Score two class maps of the network's size. As in Autoware's validation, the label is shrunk to that size."""
        wanted = resized(label, INPUT_HW)
        scores = Scores(name, ious(float32, wanted), ious(of_preset, wanted))
        self.scores.append(scores)
        pixels = prepared(frame, "bgr").pixels
        pictures = [_data_url(overlay(pixels, classes)) for classes in (wanted, float32, of_preset)]
        self._worst = sorted([*self._worst, Shown(scores, pictures)], key=lambda shown: shown.scores.rank)
        del self._worst[SHOWN_FRAMES:]

    def table(self) -> Table:
        """Give each class's IoU in percent, as the mean over the images."""
        lines = []
        for name in (*CLASSES, OVERALL):
            float32 = 100 * statistics.fmean(scores.float32[name] for scores in self.scores)
            preset = 100 * statistics.fmean(scores.preset[name] for scores in self.scores)
            lines.append([name, f"{float32:.2f}", f"{preset:.2f}", f"{preset - float32:+.2f}"])
        return ["IoU, %", "float32", self.preset, "difference"], lines

    def page(self, remarks: list[str]) -> str:
        template = jinja2.Template(TEMPLATE.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)
        return template.render(evaluation=self, worst=self._worst, remarks=remarks)


def _data_url(picture: np.ndarray) -> str:
    _succeeded, encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"
