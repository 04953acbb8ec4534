"""Learn of a small launch as `profile` does, with its tensor in the memory that the argument names."""

import os
import sys

import numpy as np

from tt_sceneseg.hardware.device import open_device
from tt_sceneseg.program.program import NOTED
from tt_sceneseg.runtime.custom_launches import learnt_of
from tt_sceneseg.tt.class_map.kernel import ClassMapKernel

if __name__ == "__main__":
    device = open_device()
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    backend = TtnnBackend(device)
    logits = backend.move(backend.upload(np.zeros((1, 1, 64, 3), np.float32), "bfloat16"), sys.argv[1])
    noted = []
    NOTED.set(noted)
    ClassMapKernel((2, 32))(logits)
    learnt_of(noted[0], device)
    os._exit(0)
