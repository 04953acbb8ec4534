"""Turns a decoded frame upright, as the file's display matrix asks."""

from typing import NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import Type


class Orientation(NamedTuple):
    """A rotation by quarter turns, or a mirror image. The flips come after the transposition."""

    transposes: bool = False
    flips_left_right: bool = False
    flips_top_bottom: bool = False

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        if self.transposes:
            pixels = pixels.swapaxes(0, 1)
        if self.flips_left_right:
            pixels = pixels[:, ::-1]
        if self.flips_top_bottom:
            pixels = pixels[::-1]
        return np.ascontiguousarray(pixels)


def orientation_of(frame: av.VideoFrame) -> Orientation:
    """Read a frame's display matrix. PyAV's own `rotation` would take a mirror image for half a rotation."""
    side_data = frame.side_data.get(Type.DISPLAYMATRIX)
    if side_data is None:
        return Orientation()
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
    (x_to_x, x_to_y), (y_to_x, y_to_y) = matrix[:2, :2].tolist()
    if abs(x_to_y) > abs(x_to_x):
        return Orientation(transposes=True, flips_left_right=y_to_x < 0, flips_top_bottom=x_to_y < 0)
    return Orientation(transposes=False, flips_left_right=x_to_x < 0, flips_top_bottom=y_to_y < 0)
