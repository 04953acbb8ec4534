"""Folds the frame's normalisation into the stem, so that the stem can take raw pixels."""

import numpy as np

from tt_sceneseg.reference.config import channel_statistics

WHITE = 255  # the pixel value that the normalisation scales to 1


def stem_fold(weight: np.ndarray, bias: np.ndarray, order: str, hw: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the stem's weights for uint8 pixels, and a bias map that has one row for each output pixel.

    The network pads with zeros after it normalises. So a tap outside the image must not take the mean off, and the
    bias differs along the border.
    """
    mean, deviation = channel_statistics(order)
    scaled = weight.astype(np.float64) / deviation[:, None, None]
    rows_inside, columns_inside = map(_taps_inside, hw)
    # The indices are: output channel o, input channel c, tap (i, j), and output pixel (y, x).
    of_mean = np.einsum("ocij,c,yi,xj->yxo", scaled, mean, rows_inside, columns_inside, optimize=True)
    bias_map = (bias - of_mean).reshape(-1, len(bias))
    return (scaled / WHITE).astype(np.float32), bias_map.astype(np.float32)


def _taps_inside(size: int) -> np.ndarray:
    """Return a row for each output position along one axis, with 1 for each of its three taps that is in the image."""
    centres = np.arange(0, size, 2)
    taps = centres[:, None] + np.arange(-1, 2)
    return ((taps >= 0) & (taps < size)).astype(np.float64)
