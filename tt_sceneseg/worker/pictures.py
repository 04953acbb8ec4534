"""Pictures for the report. OpenCV is imported late, since most rows have no picture."""

import numpy as np

from tt_sceneseg.worker.deviation import distance
from tt_sceneseg.worker.messages import Picture

WIDTH = 640
LEAST_HEIGHT, MOST_HEIGHT = 40, 320


def encoded(suffix: str, image: np.ndarray) -> Picture:
    import cv2

    _, content = cv2.imencode(suffix, image)
    return Picture(suffix, content.tobytes())


def error_picture(output: np.ndarray, expected: np.ndarray, hw: tuple[int, int] | None) -> np.ndarray:
    """A BGR heat map, by pixel or else rows by channels. Black is right, and the brightest is the worst."""
    import cv2

    gaps = distance(output, expected)
    if hw:
        gaps = gaps.max(1).reshape(-1, hw[1])
    for axis in (0, 1):  # shrink by the maximum, so that one bad value stays visible
        length = gaps.shape[axis]
        starts = np.arange(0, length, length // WIDTH + 1)
        gaps = np.maximum.reduceat(gaps, starts, axis)
    scale = gaps[np.isfinite(gaps)].max(initial=0) or 1
    levels = (255 * np.minimum(gaps / scale, 1)).astype(np.uint8)
    height = int(np.clip(WIDTH * len(levels) / levels.shape[1], LEAST_HEIGHT, MOST_HEIGHT))
    resized = cv2.resize(levels, (WIDTH, height), interpolation=cv2.INTER_NEAREST)
    return cv2.applyColorMap(resized, cv2.COLORMAP_INFERNO)
