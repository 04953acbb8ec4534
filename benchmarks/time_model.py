"""Holds the cycle model to the times that Tenstorrent has published for custom kernels on Blackhole cards."""

import statistics
from itertools import combinations

from common import opened, print_heading, print_row
from published import compute, data_movement, recording
from published.functions import PUBLISHED_CYCLES

from tt_sceneseg.cost.cycles.costs import CLOCK_GHZ

TIMINGS = [*data_movement.TIMINGS, *compute.TIMINGS]
CLEAR_RATIO = 1.2  # between two settings, which the model must then put in the right order


def whole_kernels(backend):
    print_heading(["Example", "Work", "Setting", "Silicon, µs", "Model, µs", "Error"])
    modelled = {}
    for timing in TIMINGS:
        time = modelled[timing] = recording.cycles(timing.launch, backend, timing.repeats) / CLOCK_GHZ / 1000
        names = f"`{timing.example}`", timing.workload, timing.setting
        print_row(*names, f"{timing.microseconds:,.1f}", f"{time:,.1f}", f"{time / timing.microseconds - 1:+.0%}")

    errors = [abs(time / timing.microseconds - 1) for timing, time in modelled.items()]
    print(f"\n{len(errors)} timings: median error {statistics.median(errors):.0%}, largest {max(errors):.0%}.")
    clear_pairs = [
        (faster, slower)
        for faster, slower in combinations(sorted(TIMINGS, key=lambda timing: timing.microseconds), 2)
        if (faster.example, faster.workload) == (slower.example, slower.workload)
        and slower.microseconds >= CLEAR_RATIO * faster.microseconds
    ]
    in_order = sum(modelled[faster] < modelled[slower] for faster, slower in clear_pairs)
    print(f"{in_order} of the {len(clear_pairs)} pairs that differ by {CLEAR_RATIO} times or more are in order.\n")


def vector_functions(backend):
    print_heading(["Function", "Source", "Silicon, cycles", "Model, cycles", "Error"])
    for name, (published, source, launch) in PUBLISHED_CYCLES.items():
        cycles = recording.cycles_of_one_more(launch, backend)
        print_row(name, source, f"{published:,}", f"{cycles:,.0f}", f"{cycles / published - 1:+.0%}")


if __name__ == "__main__":
    with opened("sim") as backend:
        whole_kernels(backend)
        vector_functions(backend)
