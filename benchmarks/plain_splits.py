"""Finds the stock depthwise convolution's best split and sharding for each full-size shape, by the estimate."""

import math
from functools import partial
from itertools import product

import numpy as np
from common import l1_bytes, opened, print_heading, print_row
from support import seeded_context

from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes import depthwise
from tt_sceneseg.tt.stock.plain import PlainDepthwise

MAX_PARTS = 6
SHARDINGS = ["height", "block", "width"]
SHOWN = 4  # splits for each shape


def estimates_by_split(backend, case):
    """Give the estimated microseconds of each split that ttnn accepts and that fits L1."""
    layer = case.layer
    zeros = np.zeros((1, 1, math.prod(case.hw), layer.outputs), np.float32)
    x = backend.upload(zeros, "bfloat16", memory="l1")
    most_parts = min(MAX_PARTS, math.ceil(layer.outputs / TILE))
    estimates = {}
    for split in product(range(1, most_parts + 1), SHARDINGS):
        convolve = PlainDepthwise(*case.context.weights[layer.key], case.hw, layer.stride, split=split)
        try:
            captured = backend.capture(partial(convolve, x))
        except RuntimeError:  # ttnn refuses some splits
            continue
        if captured.peak_l1_bytes < l1_bytes(backend):
            estimated_ns = timing.columns(captured.work([]), backend.cores)["estimated_ns"]
            estimates[split] = round(estimated_ns / 1e3)
    return estimates


def main():
    context = seeded_context("cpu")  # a simulator's context would give the reduced sizes
    with opened(choose_target().name) as backend:
        print_heading(["case", "the best that fit L1: parts, sharding and estimated µs"])
        for case in depthwise.cases(context):
            if case.smallest:
                continue
            estimates = estimates_by_split(backend, case)
            best = sorted(estimates, key=estimates.get)[:SHOWN]
            print_row(case.id, [(split, estimates[split]) for split in best])


if __name__ == "__main__":
    main()
