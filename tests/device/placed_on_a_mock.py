"""The full-size frame on ttnn's mock device, which computes nothing. Its allocator and checks of L1 are real.

Arguments: a cluster descriptor, and a preset or plan file. It prints the grid, the programs and the peak of L1.
"""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

from support import seeded_context

from tt_sceneseg import device, target
from tt_sceneseg.backends.memory import grid_of
from tt_sceneseg.tt.model import TtSceneSeg

if __name__ == "__main__":
    os.environ.pop(target.SIMULATOR, None)
    os.environ.update(target.QUIET_TTNN, TT_METAL_MOCK_CLUSTER_DESC_PATH=sys.argv[1])
    import ttnn

    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    opened = ttnn.open_device(device_id=0, l1_small_size=device.L1_SMALL_BYTES, trace_region_size=device.TRACE_BYTES)
    backend, context = TtnnBackend(opened), seeded_context("cpu")
    frame = backend.upload(context.samples[0].image.device_input(), "uint8", "row_major")
    model = TtSceneSeg(context.weights, preset=sys.argv[2])
    for _ in range(2):  # the first call also prepares the weights
        model.classes(frame)
    captured = backend.capture(lambda: model.classes(frame))
    print(f"{grid_of(opened)}: {len(captured.launches)} programs, {captured.peak_l1_bytes >> 10} KiB", flush=True)
    os._exit(0)
