"""The full-size frame on ttnn's mock device, which computes nothing. Its allocator and checks of L1 are real.

Arguments: a cluster descriptor, and a preset or plan file. It saves the grid, the programs, how much of each core's
L1 something else can hold before ttnn refuses the frame, and what ttnn says to buffers that do overlap a tensor.
"""

import json
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

from support import seeded_context

from tt_sceneseg.hardware import device, target
from tt_sceneseg.program.memory import empty, grid_of
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.tt.model import TtSceneSeg

STEP_KIB = 32


def refusal(call):
    try:
        call()
    except RuntimeError as error:
        return str(error).partition("backtrace")[0]
    return None


if __name__ == "__main__":
    os.environ.pop(target.SIMULATOR, None)
    os.environ.update(target.QUIET_TTNN, TT_METAL_MOCK_CLUSTER_DESC_PATH=sys.argv[1])
    import ttnn

    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    opened = ttnn.open_device(device_id=0, l1_small_size=device.L1_SMALL_BYTES, trace_region_size=device.TRACE_BYTES)
    backend, context = TtnnBackend(opened), seeded_context("cpu")
    frame = backend.upload(context.samples[0].image.device_input(), "uint8", "row_major")
    model = TtSceneSeg(context.weights, preset=sys.argv[2])
    logits = model(frame)  # the first call also prepares the weights. A caller may keep its result
    model.classes(frame)
    found = {"grid": grid_of(opened), "programs": len(backend.capture(lambda: model.classes(frame)).launches)}

    ballast = []
    while not refusal(lambda: model.classes(frame)):
        found["spare_kib"] = len(ballast) * STEP_KIB
        ballast.append(empty(opened, (32 * backend.cores, 32 * STEP_KIB // 4), memory="l1"))
    nearly_all = Program(writer="void kernel_main() {}", buffers={"large": Buffer("float32", 1380 // 4)})
    found["overlap"] = refusal(lambda: nearly_all.launch(unused=frame))
    Path("placed.json").write_text(json.dumps(found))
    os._exit(0)
