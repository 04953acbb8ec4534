"""Take small frames through one trace, and save each result beside that of a direct call on the same frame."""

import os
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parent.parent))

from support import seeded_context

from tt_sceneseg.hardware.device import open_device
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.reference.config import LAYERS
from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.runtime.frame_trace import FrameTrace
from tt_sceneseg.tt.convolution.kernel import convolution
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.planes.kernel import as_planes
from tt_sceneseg.tt.precision_plan import FAST

HW = (16, 64)
LAST_LAYER = "decoder4.conv2"

if __name__ == "__main__":
    device = open_device()
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    backend = TtnnBackend(device)
    rng = np.random.default_rng(0)
    model = TtSceneSeg(seeded_context("sim").weights, preset="fast", input_hw=HW)
    classes = LAYERS[LAST_LAYER].outputs
    head_weights = LayerWeights(rng.standard_normal((classes, 32, 3, 3)), np.zeros(classes))
    head = convolution(head_weights, None, FAST[LAST_LAYER])

    def network(frame):
        return model.class_map(head(as_planes(model.stem(frame))))

    first, second, third = rng.integers(0, 256, (3, *HW, 3), np.uint8)
    frames = [first, second, third, first]
    direct = [backend.download(network(backend.upload(row_pages(frame), "uint8", "row_major"))) for frame in frames]
    with closing(FrameTrace(backend, network, HW)) as trace:
        started = [trace.start(frame) for frame in frames]  # so each result must outlast the replays after it
        replayed = [result() for result in started]
    np.savez("classes.npz", direct=np.concatenate(direct)[:, 0], replayed=replayed)
    os._exit(0)
