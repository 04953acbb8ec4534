"""Gives the cycle model's time for a launch of the benchmarks."""

from tt_sceneseg.cost.cycles.simulation import simulate
from tt_sceneseg.program.inspection.counting import record_of
from tt_sceneseg.program.launches import intercepting


def recorded(launch, backend, repeats):
    records = []
    with intercepting(lambda made: records.append(record_of(made))):
        launch(backend, repeats)
    return records[0]


def cycles_of_one_more(launch, backend):
    """Return the cycles that a further repeat adds, once the kernel is under way."""
    twice, three_times = (simulate(recorded(launch, backend, repeats)).cycles for repeats in (2, 3))
    return three_times - twice


def cycles(launch, backend, repeats):
    """Many repeats would take minutes to record, and each is like the one before."""
    once = simulate(recorded(launch, backend, 1)).cycles
    return once + (repeats - 1) * cycles_of_one_more(launch, backend) if repeats > 1 else once
