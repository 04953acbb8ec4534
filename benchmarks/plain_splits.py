"""Finds which splits and shardings of the stock depthwise convolution may be the best, for each full-size shape."""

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
from tt_sceneseg.results.analysis.sweeps import estimate_resolves
from tt_sceneseg.tt.stock.plain import PlainDepthwise

MAX_PARTS = 6
SHARDINGS = ["height", "block", "width"]


def estimates_by_split(backend, case):
    """Give the estimated nanoseconds and the programs of each split that ttnn accepts and that fits L1."""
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
            estimates[split] = (estimated_ns, len(captured.launches))
    return estimates


def main():
    context = seeded_context("cpu")  # a simulator's context would give the reduced sizes
    with opened(choose_target().name) as backend:
        print_heading(
            [
                "case",
                "those that fit L1 and may be the best: parts, sharding and estimated µs",
            ]
        )
        for case in depthwise.cases(context):
            if case.smallest:
                continue
            estimates = estimates_by_split(backend, case)
            least_ns, _programs = min(estimates.values())
            contenders = [split for split in estimates if not estimate_resolves(least_ns, *estimates[split])]
            print_row(case.id, [(split, round(estimates[split][0] / 1e3)) for split in contenders])


if __name__ == "__main__":
    main()
