"""Steps found and false alarms on made-up histories, beside asv's detector and a five-sigma rule."""

import argparse

import numpy as np
from asv.step_detect import detect_steps
from common import print_heading, print_row
from support.histories import history, noisy

from tt_sceneseg.results import find_changes
from tt_sceneseg.results.analysis.changes import MACHINE, regressions

QUIET, JUDGED = 40, 10  # nights before the step, and the last of those that are searched for false alarms
STEPPED = 4  # the series with the step, in the harder histories


def ours(times: np.ndarray) -> set[tuple[int, int, bool]]:
    """Each finding as its series, its first night, and whether it is for the worse."""
    changes = find_changes(history(times))
    return {
        (2 * int(row.case[1:]) + (row.variant == "stock"), int(row.first_run[5:]), row.direction == "worse")
        for row in changes[changes["probe"] != MACHINE].itertuples()
    }


def asv(times: np.ndarray) -> set[tuple[int, int, bool]]:
    found = set()
    for index, series in enumerate(times.T):
        stretches = detect_steps(list(series))
        if len(stretches) > 1 and abs(stretches[-1][2] / stretches[0][2] - 1) > 0.03:  # our own smallest step
            found.add((index, stretches[-1][0], stretches[-1][2] > stretches[0][2]))
    return found


def five_sigma(times: np.ndarray) -> set[tuple[int, int, bool]]:
    scores = (times[-1] - times[:-1].mean(0)) / times[:-1].std(0, ddof=1)
    return {(int(index), len(times) - 1, scores[index] > 0) for index in np.flatnonzero(abs(scores) > 5)}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--histories", type=int, default=100)
count = parser.parse_args().histories
print_heading(["detector", "found on the first night", "by the third", "false alarms in 1,000 series-nights"])
for name, detect in {"`find_changes`": ours, "asv `detect_steps`": asv, "five sigma": five_sigma}.items():
    first = third = alarms = 0
    for seed in range(count):
        rng = np.random.default_rng(seed)
        times, stepped = noisy(rng, QUIET + 3), set(rng.choice(16, 3, replace=False))
        times[QUIET:, list(stepped)] *= 1.05
        nights = [{index for index, _, worse in detect(times[: QUIET + n]) if worse} & stepped for n in (1, 2, 3)]
        first, third = first + len(nights[0]), third + len(set.union(*nights))
        alarms += len({found for n in range(JUDGED) for found in detect(times[: QUIET - n])})
    print_row(
        name, f"{first / count / 3:.1%}", f"{third / count / 3:.1%}", f"{1000 * alarms / (count * 16 * JUDGED):.2f}"
    )


def drifting(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    return times * 1.001 ** np.arange(len(times))[:, None]


def two_speeds(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    return times * np.where((rng.random(times.shape) < 0.2) & (np.arange(16) == 0), 1.3, 1)


def turning_noisy(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Returns 15 samples for each time."""
    spread = np.where((np.arange(len(times))[:, None] >= len(times) - 8) & (np.arange(16) < 2), 0.25, 0.02)
    return times[..., None] * rng.lognormal(0, spread[..., None], (*times.shape, 15))


def speed_up_that_lasted(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    return times / np.where((np.arange(len(times))[:, None] >= 10) & (np.arange(16) == STEPPED), 1.2, 1)


def listed_worse(times: np.ndarray) -> set[tuple[str, str, str]]:
    rows = history(np.median(times, -1) if times.ndim == 3 else times)
    rows = rows.assign(time_samples=list(times.reshape(len(rows), -1)))
    return set(regressions(find_changes(rows))[["case", "variant", "first_run"]].itertuples(index=False, name=None))


print()
print_heading(["history of 100 nights", "a 20% step found on its first night", "false alarms in 1,000 series-nights"])
for kind in (drifting, two_speeds, turning_noisy, speed_up_that_lasted):
    first = alarms = 0
    for seed in range(count // 4):
        rng = np.random.default_rng(seed)
        times = kind(rng, noisy(rng, 101))
        times[-1, STEPPED] *= 1.2
        first += (f"c{STEPPED // 2}", "kernel", "night00100") in listed_worse(times)
        alarms += len({found for n in range(JUDGED) for found in listed_worse(times[: 100 - n])})
    print_row(
        kind.__name__.replace("_", " "),
        f"{first / (count // 4):.0%}",
        f"{1000 * alarms / (count // 4 * 16 * JUDGED):.2f}",
    )
