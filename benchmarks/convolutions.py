"""Estimates the full-size cases of the probes `convolution`, `pointwise` and `planes`, as `plain` and as `kernel`.

With `--search`, it also tries other shardings and blocks for a `plain` that has them, and gives the best that fits L1.
"""

import argparse
import sys
from dataclasses import replace
from functools import partial
from itertools import chain, product

from common import l1_bytes, opened, print_heading, print_row
from support import seeded_context
from support.in_process import trials

from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes import convolution, planes, pointwise
from tt_sceneseg.program.program import NOTED
from tt_sceneseg.program.ttnn_errors import one_line
from tt_sceneseg.runtime.custom_launches import learnt_of

SHARDINGS = ["height", "block"]
BLOCK_ROWS = [0, 512, 256, 128]  # 0 is all of a core's rows


def estimated_us(backend, context, case, variant):
    """Give the variant's estimate, or None if it does not fit L1."""
    trial = trials(context, case, variant, backend=backend)[variant]
    tensors = trial.upload(trial.arrays)
    custom_launches = []
    token = NOTED.set(custom_launches)
    try:
        captured = backend.capture(partial(trial.call, *tensors))
    finally:
        NOTED.reset(token)
    if captured.peak_l1_bytes > l1_bytes(backend):
        return None
    custom_work = [learnt_of(launch, backend.device).work for launch in custom_launches]
    return round(timing.columns(captured.work(custom_work), backend.cores)["estimated_ns"] / 1e3)


def best_other_tiling(backend, context, case):
    """Give the least estimate of `plain` over the shardings and blocks, with those."""
    shipped = case.tiling
    found = []
    for by, block_rows in product(SHARDINGS, BLOCK_ROWS):
        case.tiling = replace(shipped, by=by, block_rows=block_rows)
        try:
            estimate = estimated_us(backend, context, case, "plain")
        except RuntimeError as refusal:  # ttnn has no other exception, so the reader judges its words
            print(f"{case.id} by {by}, in blocks of {block_rows} rows: {one_line(refusal)}", file=sys.stderr)
            continue
        if estimate:
            found.append((estimate, by, block_rows))
    case.tiling = shipped
    return min(found, default="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", action="store_true")
    searches = parser.parse_args().search
    context = seeded_context("card")  # a simulator's context would give the reduced sizes
    with opened(choose_target().name) as backend:
        print_heading(["probe", "case", "`plain`, µs", "`kernel`, µs", "the search's best"])
        for case in chain(*(probe.cases(context) for probe in (convolution, pointwise, planes))):
            if case.smallest:
                continue
            estimates = [estimated_us(backend, context, case, variant) for variant in ("plain", "kernel")]
            best = best_other_tiling(backend, context, case) if searches and hasattr(case, "tiling") else ""
            print_row(type(case).__module__.rpartition(".")[2], case.id, *estimates, best)


if __name__ == "__main__":
    main()
