"""Estimates head's time over base's, with an interval, from the turns of a comparison or from two stored runs."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from tt_sceneseg.results.analysis import noise

Row = Mapping[str, Any]

RISK = 0.02  # that any of a comparison's intervals misses its true ratio, at one look
MIN_TURNS = 3  # before a time that is not simulated has an interval
LEANING_FRACTION = 0.8  # of an interval, that lies beyond the threshold if it leans slower
LEANING_RATIO = 1.2  # an estimate this far beyond the threshold leans slower, however wide its interval
LARGEST_LOG = 700  # whose exponential is still a float


class Times(NamedTuple):
    """One time of each side."""

    before: float
    after: float


class Ratio(NamedTuple):
    """Head's time over base's. `middle` is the estimate, and is exactly `after / before`."""

    low: float
    middle: float
    high: float
    before: float
    after: float

    @property
    def has_interval(self) -> bool:
        return self.low > 0

    def leans_slower(self, threshold: float) -> bool:
        """Say whether a slowdown beyond the threshold is much the likelier reading, though it is not proved."""
        if not self.has_interval:
            return False
        limit = 1 + threshold
        if self.middle > limit * LEANING_RATIO:
            return True
        return math.log(self.high / limit) > LEANING_FRACTION * math.log(self.high / self.low)


def of_turns(turns: Sequence[tuple[Row, Row]], row_count: int) -> Ratio:
    """Estimate the ratio from base's and head's row of each turn. `row_count` rows are being judged at once.

    The interval is Student's over the turns, since all the samples of one process have the same luck.
    """
    first_base, first_head = turns[0]
    if len(turns) == 1 and first_base["time_unit"] == "sim_clocks":
        return of_samples(first_base, first_head, row_count, drift=0)
    pairs = [_times_of_a_turn(base, head) for base, head in turns]
    before = statistics.geometric_mean(pair.before for pair in pairs)
    after = statistics.geometric_mean(pair.after for pair in pairs)
    if len(pairs) < MIN_TURNS:
        return _around(Times(before, after), reach=math.inf)
    logs = [math.log(pair.after / pair.before) for pair in pairs]
    standard_error = statistics.stdev(logs) / math.sqrt(len(logs))
    return _around(Times(before, after), _student(len(logs), row_count) * standard_error)


def of_samples(base: Row, head: Row, row_count: int, drift: float) -> Ratio:
    """Estimate the ratio from one row of each side, trusting a row's time no more than one of its samples.

    `drift` is the logarithm of how far the machine itself may have moved between the two.
    """
    base_samples = np.array(_samples(base))
    head_samples = np.array(_samples(head))
    spread = math.hypot(float(noise.spread(base_samples)), float(noise.spread(head_samples)))
    count = max(len(base_samples) + len(head_samples) - 1, 2)
    return _around(Times(base["time"], head["time"]), _student(count, row_count) * spread + drift)


def _samples(row: Row) -> list[float]:
    return row["time_samples"] or [row["time"]]


def _times_of_a_turn(base: Row, head: Row) -> Times:
    """Take each side's median, or on `cpu` its fastest of equally many samples: other work there only adds time."""
    if base["backend"] != "cpu":
        return Times(base["time"], head["time"])
    count = min(len(_samples(base)), len(_samples(head)))
    return Times(min(_samples(base)[:count]), min(_samples(head)[:count]))


def _student(count: int, row_count: int) -> float:
    """Give the number of standard errors within which all the rows' ratios lie together, but for the risk."""
    return float(scipy.special.stdtrit(count - 1, 1 - RISK / 2 / row_count))


def _around(times: Times, reach: float) -> Ratio:
    """Make the ratio of two times. Its interval goes `reach` to either side, in logarithms."""
    middle = times.after / times.before
    low = math.exp(math.log(middle) - reach)
    high = math.exp(min(math.log(middle) + reach, LARGEST_LOG))
    return Ratio(low, middle, high, times.before, times.after)
