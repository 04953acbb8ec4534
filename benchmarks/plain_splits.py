"""The stock depthwise convolution's best split and sharding for each full-size shape, by the estimate."""

import contextlib
import math
from functools import partial
from itertools import product

import numpy as np
from common import opened, print_heading, print_row
from support import seeded_context

from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes import depthwise
from tt_sceneseg.tt.stock.plain import PlainDepthwise

run = seeded_context("cpu")  # for the full sizes
with opened(choose_target().name) as backend:
    import ttnn

    room = ttnn.get_memory_view(backend.device, ttnn.BufferType.L1).total_bytes_per_bank
    print_heading(["case", "the best that fit L1: parts, sharding and estimated µs"])
    for case in (each for each in depthwise.cases(run) if not each.smallest):
        layer, estimates = case.layer, {}
        x = backend.upload(np.zeros((1, 1, math.prod(case.hw), layer.outputs), np.float32), "bfloat16", memory="l1")
        for split in product(range(1, min(6, math.ceil(layer.outputs / 32)) + 1), ["height", "block", "width"]):
            step = PlainDepthwise(*run.weights[layer.key], case.hw, layer.stride, split=split)
            with contextlib.suppress(RuntimeError):  # ttnn refuses some
                captured = backend.capture(partial(step, x))
                if captured.peak_l1_bytes < room:
                    estimates[split] = round(timing.columns(captured.work([]), backend.cores)["estimated_ns"] / 1e3)
        print_row(case.id, sorted(estimates.items(), key=lambda item: item[1])[:4])
