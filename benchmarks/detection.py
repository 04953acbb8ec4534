"""Changes found and false alarms on made-up histories, beside asv's detector and a five-sigma rule."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from common import print_heading, print_row
from support.histories import history, night_of, noisy, on_a_busy_machine

from tt_sceneseg.results import find_changes
from tt_sceneseg.results.analysis.levels import MIN_CHANGE
from tt_sceneseg.results.analysis.metrics import MACHINE

SERIES = 16
QUIET_NIGHTS = 40  # before the change
JUDGED_NIGHTS = 10  # the last of those, which are searched for false alarms
SLOWED_COUNT = 3  # series that become 5% slower
HARD_NIGHTS = 100  # before the change, in the harder histories
HARD_SLOWED = 4  # the series that becomes 20% slower there
SAMPLES = 15


class Alarm(NamedTuple):
    """A change that a detector reports."""

    series: int
    first_night: int
    is_worse: bool


Detector = Callable[[np.ndarray], set[Alarm]]
Kind = Callable[[np.random.Generator, np.ndarray], np.ndarray]  # makes a harder history of an easy one


def by_find_changes(times: np.ndarray) -> set[Alarm]:
    """`times` has a time for each night and series, or a last axis of samples."""
    samples = times.reshape(*times.shape[:2], -1)
    rows = history(np.median(samples, axis=-1))
    if times.ndim == 3:
        rows["time_samples"] = list(samples.reshape(len(rows), -1))
    changes = find_changes(rows)
    alarms = set()
    for change in changes[changes["probe"] != MACHINE].itertuples():
        series = 2 * int(change.case.removeprefix("c")) + int(change.variant == "stock")
        alarms.add(Alarm(series, night_of(change.first_run), change.direction == "worse"))
    return alarms


def by_asv(times: np.ndarray) -> set[Alarm]:
    from asv.step_detect import detect_steps

    alarms = set()
    for series, own_times in enumerate(times.T):
        stretches = detect_steps(list(own_times))
        _, _, first_level, *_ = stretches[0]
        last_start, _, last_level, *_ = stretches[-1]
        if abs(last_level / first_level - 1) > MIN_CHANGE:
            alarms.add(Alarm(series, last_start, last_level > first_level))
    return alarms


def by_five_sigma(times: np.ndarray) -> set[Alarm]:
    earlier = times[:-1]
    sigmas = (times[-1] - earlier.mean(axis=0)) / earlier.std(axis=0, ddof=1)
    return {Alarm(int(series), len(earlier), sigmas[series] > 0) for series in np.flatnonzero(abs(sigmas) > 5)}


def alarms_before(detect: Detector, times: np.ndarray, night: int) -> set[Alarm]:
    """Return all that is reported on the JUDGED_NIGHTS nights before this one."""
    return {alarm for earlier in range(JUDGED_NIGHTS) for alarm in detect(times[: night - earlier])}


def per_thousand(false_alarms: int, histories: int) -> str:
    return f"{1000 * false_alarms / (histories * SERIES * JUDGED_NIGHTS):.2f}"


def print_easy_row(name: str, detect: Detector, histories: int) -> None:
    found_at_once = found_by_third = false_alarms = 0
    for seed in range(histories):
        rng = np.random.default_rng(seed)
        times = noisy(rng, QUIET_NIGHTS + 3, SERIES)
        slowed = set(rng.choice(SERIES, SLOWED_COUNT, replace=False))
        times[QUIET_NIGHTS:, list(slowed)] *= 1.05
        found_by_night = [
            {alarm.series for alarm in detect(times[: QUIET_NIGHTS + nights]) if alarm.is_worse} & slowed
            for nights in (1, 2, 3)
        ]
        found_at_once += len(found_by_night[0])
        found_by_third += len(set.union(*found_by_night))
        false_alarms += len(alarms_before(detect, times, QUIET_NIGHTS))
    total = histories * SLOWED_COUNT
    print_row(
        name, f"{found_at_once / total:.1%}", f"{found_by_third / total:.1%}", per_thousand(false_alarms, histories)
    )


def drifting(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    return times * 1.001 ** np.arange(len(times))[:, None]


def two_speeds(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    is_slow = rng.random(times.shape)[:, 0] < 0.2
    times[is_slow, 0] *= 1.3
    return times


def turning_noisy(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Return samples, which in two series are spread widely on the last eight nights."""
    spreads = np.full(times.shape, 0.02)
    spreads[-8:, :2] = 0.25
    return times[..., None] * rng.lognormal(0, spreads[..., None], (*times.shape, SAMPLES))


def speed_up_that_lasted(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    times[10:, HARD_SLOWED] /= 1.2
    return times


def faster_and_noisier(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Make four kernels twice as fast, with 8% noise, from 8, 12, 20 and 40 nights before the end."""
    for series, nights in {0: 8, 2: 12, 6: 20, 8: 40}.items():
        times[-nights:, series] *= 0.5 * rng.lognormal(0, 0.08, nights)
    return times


def print_hard_row(name: str, kind: Kind, histories: int) -> None:
    found_at_once = false_alarms = 0
    for seed in range(histories):
        rng = np.random.default_rng(seed)
        times = kind(rng, noisy(rng, HARD_NIGHTS + 1, SERIES))
        times[-1, HARD_SLOWED] *= 1.2
        found_at_once += Alarm(HARD_SLOWED, HARD_NIGHTS, is_worse=True) in by_find_changes(times)
        false_alarms += sum(alarm.is_worse for alarm in alarms_before(by_find_changes, times, HARD_NIGHTS))
    print_row(name, f"{found_at_once / histories:.0%}", per_thousand(false_alarms, histories))


DETECTORS = {"`find_changes`": by_find_changes, "asv `detect_steps`": by_asv, "five sigma": by_five_sigma}
KINDS = {
    "The machine drifts by 0.1% a night": drifting,
    "A kernel has two speeds": two_speeds,
    "Two series turn noisy": turning_noisy,
    "The slowdown undoes a speed-up that had lasted": speed_up_that_lasted,
    "Each case has 50% noise, which its kernel and its stock have in common": on_a_busy_machine,
    "Four kernels become twice as fast, with 8% noise": faster_and_noisier,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=100, help="a quarter as many are made of each harder kind")
    parser.add_argument("--without-asv", action="store_true", help="then the `bench` extra is not needed")
    arguments = parser.parse_args()

    print_heading(["detector", "found on the first night", "by the third", "false alarms in 1,000 series-nights"])
    for name, detect in DETECTORS.items():
        if not (detect is by_asv and arguments.without_asv):
            print_easy_row(name, detect, arguments.histories)
    print()
    print_heading(["history", "a 20% slowdown found on its first night", "false alarms in 1,000 series-nights"])
    for name, kind in KINDS.items():
        print_hard_row(name, kind, max(arguments.histories // 4, 1))


if __name__ == "__main__":
    main()
