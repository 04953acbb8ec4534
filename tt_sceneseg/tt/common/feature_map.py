"""The value that passes from one layer to the next."""

from dataclasses import dataclass

from tt_sceneseg.hardware.formats import Tensor


@dataclass(frozen=True)
class FeatureMap:
    """Holds an image as a matrix with a row for each pixel, and the height and width that the matrix does not show."""

    tensor: Tensor  # (1, 1, pixels, channels)
    hw: tuple[int, int]
