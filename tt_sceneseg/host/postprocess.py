"""From logits to masks."""

from typing import NamedTuple

import cv2
import numpy as np

from tt_sceneseg.reference.config import CLASSES

COLOURS = np.array([[200, 130, 70], [50, 50, 230], [90, 190, 80]], np.uint8)  # BGR, by class


class Segmentation(NamedTuple):
    classes: np.ndarray  # uint8 indices into CLASSES
    foreground: np.ndarray  # 255 on foreground objects, else 0


def postprocess(logits: np.ndarray, frame_hw: tuple[int, int]) -> Segmentation:
    """Masks at the frame's size from logits of shape (H, W, 3). A tie goes to the lowest class."""
    classes = resized(logits.argmax(-1).astype(np.uint8), frame_hw)
    return Segmentation(classes, (classes == CLASSES.index("foreground")).astype(np.uint8) * 255)


def resized(classes: np.ndarray, frame_hw: tuple[int, int]) -> np.ndarray:
    return cv2.resize(classes, frame_hw[::-1], interpolation=cv2.INTER_NEAREST)


def overlay(frame: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return frame // 2 + COLOURS[classes] // 2
