"""From logits to masks."""

from typing import NamedTuple

import cv2
import numpy as np

from tt_sceneseg.reference.config import CLASSES


class Segmentation(NamedTuple):
    classes: np.ndarray  # uint8 indices into CLASSES
    foreground: np.ndarray  # 255 on foreground objects, else 0


def postprocess(logits: np.ndarray, frame_hw: tuple[int, int]) -> Segmentation:
    """Masks at the frame's size from logits of shape (H, W, 3). A tie goes to the lowest class."""
    classes = cv2.resize(logits.argmax(-1).astype(np.uint8), frame_hw[::-1], interpolation=cv2.INTER_NEAREST)
    return Segmentation(classes, (classes == CLASSES.index("foreground")).astype(np.uint8) * 255)
