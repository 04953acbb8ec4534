"""The kernels against stock and plain, side by side: simulated clocks on ttsim, and microseconds on a card."""

import argparse
import os
from dataclasses import replace
from statistics import geometric_mean, median

from common import opened, print_heading, print_row
from support import seeded_context
from support.in_process import trials

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes import se, stem
from tt_sceneseg.worker import checks, deviation
from tt_sceneseg.worker.races import races
from tt_sceneseg.worker.timer import time_side_by_side

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--grid", metavar="WxH", help="use only this much of the core grid, such as 11x10")
if grid := parser.parse_args().grid:
    os.environ["TT_METAL_CORE_GRID_OVERRIDE_TODEPRECATE"] = ",".join(str(int(size) - 1) for size in grid.split("x"))
if (name := choose_target().name) == "cpu":
    parser.error("this needs a card or ttsim")

run, over_plain, estimates = seeded_context(name), [], []
cases = [*(se.RandomSE(run, *shape) for shape in se.SHAPES), list(stem.cases(run))[-1]]
with opened(name) as backend:
    size = backend.device.compute_with_storage_grid_size()
    print(f"{size.x} x {size.y} cores;", "microseconds" if name == "card" else "simulated clocks, not time on silicon")
    variants = ["stock", "plain", "kernel", "exact"]
    print_heading(
        ["case", *variants, "stock / kernel", "plain / kernel", "stock / exact", "`exact` error", "DRAM: kernel, exact"]
    )
    for case in cases:
        is_se = isinstance(case, se.RandomSE)
        label = case.id if is_se else "stem 320x640"
        tried = trials(run, case, *variants, backend=backend)
        samples = time_side_by_side(list(tried.values())).times
        times = {variant: median(values) / (1e3 if name == "card" else 1) for variant, values in samples.items()}
        errors = deviation.errors(tried["exact"].output, tried["exact"].reference)
        for trial in tried.values():
            trial.promise = replace(trial.promise, expensive=True)  # one inspected call is enough to count
            races(trial), checks.work(trial)
        moved = [case.columns(tried[variant]) | tried[variant].columns for variant in ("kernel", "exact")]
        estimates.append([label, *(f"{tried[variant].columns['estimated_ns'] / 1e3:,.1f}" for variant in variants)])
        over_plain += [times["plain"] / times["kernel"]] * is_se
        print_row(
            label,
            *(f"{times[variant]:,.{int(name == 'card')}f}" for variant in variants),
            *(f"{times[a] / times[b]:.2f}" for a, b in (("stock", "kernel"), ("plain", "kernel"), ("stock", "exact"))),
            f"{errors['max_abs_err' if is_se else 'max_rel_err']:.1e}",
            ", ".join(f"{each['dram_bytes'] / each['dram_bytes_least']:.2f}" for each in moved),
        )
        del tried
print(f"SE, geometric mean of plain / kernel: {geometric_mean(over_plain):.2f}")
print("Estimated microseconds on a p150")
print_heading(["case", *variants])
for cells in estimates:
    print_row(*cells)
