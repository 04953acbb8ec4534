"""Times the SE and stem kernels beside stock and plain: in simulated clocks on ttsim, and in microseconds on a card."""

import argparse
from dataclasses import replace
from statistics import geometric_mean, median
from typing import NamedTuple

from common import opened, print_heading, print_row, use_grid
from support import seeded_context
from support.in_process import trials

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes import se, stem
from tt_sceneseg.worker import checks, deviation
from tt_sceneseg.worker.races import races
from tt_sceneseg.worker.timer import time_side_by_side

VARIANTS = ["stock", "plain", "kernel", "exact"]
RATIOS = [("stock", "kernel"), ("plain", "kernel"), ("stock", "exact")]


class Figures(NamedTuple):
    """What was measured of one case. Each mapping is by variant."""

    times: dict[str, float]  # in simulated clocks, or in nanoseconds on a card
    columns: dict[str, dict]  # the result columns, counted work included
    exact_errors: dict[str, float]  # of the variant `exact`, by the name of the error's column


def measure(context, case, backend):
    by_variant = trials(context, case, *VARIANTS, backend=backend)
    samples = time_side_by_side(list(by_variant.values())).times
    columns = {}
    for variant, trial in by_variant.items():
        trial.promise = replace(trial.promise, expensive=True)  # one inspected call is enough to count the work
        races(trial)
        checks.work(trial)
        columns[variant] = case.columns(trial) | trial.columns
    exact = by_variant["exact"]
    times = {variant: median(samples[variant]) for variant in VARIANTS}
    return Figures(times, columns, deviation.errors(exact.output, exact.reference))


def print_measured(label, figures, error_column, on_card):
    """Print one case's row of the first table."""
    if on_card:
        times = [f"{figures.times[variant] / 1e3:,.1f}" for variant in VARIANTS]
    else:
        times = [f"{figures.times[variant]:,.0f}" for variant in VARIANTS]
    ratios = [f"{figures.times[baseline] / figures.times[fused]:.2f}" for baseline, fused in RATIOS]
    dram_over_least = []
    for variant in ("kernel", "exact"):
        columns = figures.columns[variant]
        dram_over_least.append(f"{columns['dram_bytes'] / columns['dram_bytes_least']:.2f}")
    print_row(label, *times, *ratios, f"{figures.exact_errors[error_column]:.1e}", ", ".join(dram_over_least))


def print_estimates(figures_by_label):
    print("Estimated microseconds on a p150")
    print_heading(["case", *VARIANTS])
    for label, figures in figures_by_label.items():
        print_row(label, *(f"{figures.columns[variant]['estimated_ns'] / 1e3:,.1f}" for variant in VARIANTS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grid", metavar="WxH", help="the grid of cores, such as 13x10; by default 11x10")
    grid = parser.parse_args().grid
    if grid:
        width, height = grid.split("x")
        use_grid(int(width), int(height))
    target = choose_target()
    if not target.on_device:
        parser.error("this needs a card or ttsim")

    context = seeded_context(target.name)
    on_card = not target.simulated
    se_figures = {}
    with opened(target.name) as backend:
        cores = backend.device.compute_with_storage_grid_size()
        unit = "microseconds" if on_card else "simulated clocks, not time on silicon"
        print(f"{cores.x} x {cores.y} cores; {unit}")
        ratio_headings = [f"{baseline} / {fused}" for baseline, fused in RATIOS]
        print_heading(["case", *VARIANTS, *ratio_headings, "`exact` error", "DRAM: kernel, exact"])
        for channels, squeeze in se.SHAPES:
            case = se.RandomSE(context, channels, squeeze)
            se_figures[case.id] = measure(context, case, backend)
            print_measured(case.id, se_figures[case.id], "max_abs_err", on_card)
        full_size_stem = list(stem.cases(context))[-1]
        stem_figures = measure(context, full_size_stem, backend)
        print_measured("stem 320x640", stem_figures, "max_rel_err", on_card)

    speedups = [figures.times["plain"] / figures.times["kernel"] for figures in se_figures.values()]
    print(f"SE, geometric mean of plain / kernel: {geometric_mean(speedups):.2f}")
    print_estimates(se_figures | {"stem 320x640": stem_figures})


if __name__ == "__main__":
    main()
