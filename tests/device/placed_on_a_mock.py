"""The full-size frame on ttnn's mock device, which computes nothing. Its allocator and its checks of L1 are real.

Arguments: a cluster descriptor, and a preset or plan file. If the frame does not fit, this fails. Otherwise it saves
the grid, the number of programs, and what ttnn says when something else takes more and more of each core's L1.
"""

import json
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

from support import seeded_context

from tt_sceneseg.hardware import device
from tt_sceneseg.hardware.target import SIMULATOR
from tt_sceneseg.hardware.target.with_ttnn import QUIET_TTNN
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.tt.model import TtSceneSeg

BALLAST_KIB = 32  # a core, for each further tensor


def refusal(call):
    try:
        call()
    except RuntimeError as error:
        return str(error).partition("backtrace")[0]
    return None


if __name__ == "__main__":
    os.environ.pop(SIMULATOR, None)
    os.environ.update(QUIET_TTNN, TT_METAL_MOCK_CLUSTER_DESC_PATH=sys.argv[1])
    import ttnn

    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    opened = ttnn.open_device(device_id=0, l1_small_size=device.L1_SMALL_BYTES, trace_region_size=device.TRACE_BYTES)
    backend = TtnnBackend(opened)
    context = seeded_context("cpu")
    frame = backend.upload(context.samples[0].image.device_input(), "uint8", "row_major")
    model = TtSceneSeg(context.weights, preset=sys.argv[2])
    logits = model(frame)  # the first call also prepares the weights. A caller may keep its result
    model.classes(frame)
    programs = len(backend.capture(lambda: model.classes(frame)).launches)

    ballast = []
    refused = None
    while not refused:
        ballast.append(empty(opened, (32 * backend.cores, 32 * BALLAST_KIB // 4), memory="l1"))
        refused = refusal(lambda: model.classes(frame))

    found = {"grid": grid_of(opened), "programs": programs, "too_much_kib": len(ballast) * BALLAST_KIB, "why": refused}
    Path("placed.json").write_text(json.dumps(found))
    os._exit(0)
