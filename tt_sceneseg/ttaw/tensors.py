"""Tensors back on the host."""

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import Tensor


def to_numpy(tensor: Tensor) -> np.ndarray:
    """A copy of a ttnn or torch tensor, without tile padding. bfloat16 comes back as float32."""
    return backend_of(tensor).download(tensor)
