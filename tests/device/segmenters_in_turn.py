"""Use two Segmenters one after the other, with a mere copy as their network. Then ask for the simulator in argv."""

import os
import sys

import numpy as np

from tt_sceneseg.hardware.target import SIMULATOR
from tt_sceneseg.probes.segmenter import mere_copy
from tt_sceneseg.runtime import Segmenter
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.model import TtSceneSeg

if __name__ == "__main__":
    TtSceneSeg.classes = lambda _model, frame: mere_copy(frame)
    for _ in range(2):
        with Segmenter("seeded", backend="sim") as segment:
            classes = segment(np.full((48, 64, 3), 7, np.uint8))
        print(f"classes {np.unique(classes)}, and the variable is {os.environ.get(SIMULATOR)}")

    os.environ[SIMULATOR] = sys.argv[1]
    try:
        with Segmenter("seeded", backend="sim"):
            pass
    except InputError as error:
        print(error)
