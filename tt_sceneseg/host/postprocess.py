"""Turns the network's logits into masks, and masks into pictures."""

from typing import NamedTuple

import cv2
import numpy as np

from tt_sceneseg.reference.config import CLASSES

COLOURS = np.array([[200, 130, 70], [50, 50, 230], [90, 190, 80]], np.uint8)  # BGR, by class


class Segmentation(NamedTuple):
    """The two masks of one frame."""

    classes: np.ndarray  # uint8 indices into CLASSES
    foreground: np.ndarray  # 255 on foreground objects, else 0


def postprocess(logits: np.ndarray, frame_hw: tuple[int, int]) -> Segmentation:
    """Return masks at the frame's size from logits of shape (H, W, 3). A tie goes to the lowest class."""
    classes = resized(logits.argmax(-1).astype(np.uint8), frame_hw)
    is_foreground = classes == CLASSES.index("foreground")
    return Segmentation(classes, is_foreground.astype(np.uint8) * 255)


def resized(classes: np.ndarray, frame_hw: tuple[int, int]) -> np.ndarray:
    """Scale a class map to the frame's size. Each pixel takes its nearest class, since classes cannot be blended."""
    if classes.shape == frame_hw:
        return classes.copy()
    height, width = frame_hw
    # OpenCV would work out each row anew, though most are copies of the row above. This has its result, and is quicker.
    widened = cv2.resize(classes, (width, len(classes)), interpolation=cv2.INTER_NEAREST)
    row_numbers = np.arange(len(classes), dtype=np.int32)[:, None]
    nearest_rows = cv2.resize(row_numbers, (1, height), interpolation=cv2.INTER_NEAREST)
    return widened[nearest_rows[:, 0].astype(np.intp)]


def overlay(frame: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Mix a BGR frame half and half with the colours of its classes."""
    return frame // 2 + COLOURS[classes] // 2
