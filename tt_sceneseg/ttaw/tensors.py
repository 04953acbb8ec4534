"""Brings tensors back to the host."""

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import Tensor


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Return a copy of a ttnn or torch tensor, without its tile padding. bfloat16 comes back as float32."""
    return backend_of(tensor).download(tensor)
