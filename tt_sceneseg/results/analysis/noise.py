"""How much a series' time varies from night to night when nothing has changed.

Times come as logarithms, so a difference of 0.01 is 1%. Noise is a standard deviation of such times.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # which loads a part only when it is used, so a run with no history does not wait for it

MIN_HISTORY = 5  # earlier nights that are needed before a series' noise can be measured
MEMORY = 120  # nights that have a say in a series' noise
LEAST_NOISE = 1e-6  # stands for none at all, so that we may divide by it

LARGEST_JUMP = 5  # times the median jump; a larger one is a change or an accident, and counts as this much
POOLED_NIGHTS = 20  # the other series' noise weighs as much as this many nights of a series' own

QUARTILE_RANGE = 1.349  # standard deviations between the quartiles of a normal distribution
WIDE_SAMPLES = 3  # times the spread of a quiet night
SPREAD_NIGHTS = 5  # a night's samples count as spread at least as widely as the median of this many nights around it

RESTLESS_NIGHTS = 15  # around a night, whose median jump says whether the series was restless then
RESTLESS_JUMP = 2.5  # times the noise; in a calm series the median jump is about 1 times the noise
RESTLESS_MARGIN = 1.5

SPEED_UP_SIGMAS = 3  # how far a night must be below each of the MIN_HISTORY nights before it to begin a speed-up
NOISIER = 1.2  # times the usual noise, from which the nights since a speed-up are taken to have a noise of their own


def median(values: np.ndarray) -> float:
    """Return the median of a short array. `np.median` takes ten times as long, and this is called very often."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def spread(samples: np.ndarray) -> np.ndarray:
    """Return the relative deviation of each row of samples. It goes by their quartiles, so one stall does not count."""
    quartiles = np.quantile(samples, [0.25, 0.75], axis=-1)
    low, high = np.log(np.maximum(quartiles, np.finfo(float).tiny))
    return (high - low) / QUARTILE_RANGE


def usual(all_series: Sequence[np.ndarray]) -> np.ndarray:
    """Return the usual noise of each of these series, which were timed on one machine.

    A quiet series may only have been lucky so far, so it is pulled towards the others. A noisy one is believed.
    """
    jumps = [_recent_jumps(times) for times in all_series]
    counts = np.array([len(own_jumps) for own_jumps in jumps])
    own = np.array([_noise_of_jumps(own_jumps) for own_jumps in jumps])
    typical = median(own[counts > 0]) if counts.any() else 0.0
    pooled = np.sqrt((counts * own**2 + POOLED_NIGHTS * typical**2) / (counts + POOLED_NIGHTS))
    return np.maximum(pooled, own) * _margin_for_few(counts)


def _recent_jumps(times: np.ndarray) -> np.ndarray:
    """Return the sizes of the jumps from night to night, or none if there are too few to go by.

    A change of level makes only one large jump, so it barely moves the noise. The last night is the one that is
    being judged, so it has no say.
    """
    earlier = times[-MEMORY - 1 : -1]
    if len(earlier) < MIN_HISTORY:
        return np.empty(0)
    return np.abs(np.diff(earlier))


def _noise_of_jumps(jumps: np.ndarray) -> float:
    if not len(jumps):
        return 0.0
    clipped = np.minimum(jumps, LARGEST_JUMP * median(jumps))
    return float(np.sqrt(np.mean(clipped**2) / 2))  # a jump has the variance of two nights


def _margin_for_few(counts: np.ndarray | int) -> np.ndarray:
    """Return a factor like Student's for noise that rests on few jumps: 2.9 for 4 of them, and 1.3 for 10."""
    return 1 + 30 / np.maximum(counts, 1) ** 2


def by_night(times: np.ndarray, usual_noise: float, spreads: np.ndarray) -> np.ndarray:
    """Return the noise of each night of a series: the usual noise, or more where any of three signs shows more.

    `spreads` has the spread of each night's samples, or NaN where that is not known.
    """
    signs = [
        _from_wide_samples(spreads, usual_noise),
        _from_restless_nights(times, usual_noise),
        _since_speed_ups(times, usual_noise),
    ]
    return np.maximum(np.max(signs, axis=0), max(usual_noise, LEAST_NOISE))


def _from_wide_samples(spreads: np.ndarray, usual_noise: float) -> np.ndarray:
    """Return the noise of the nights whose samples were spread far more widely than on a quiet night, else 0.

    The noise grows as the spread did, but a night's time is never trusted less than one of its samples.
    """
    spreads = np.where(np.isnan(spreads), 0, spreads)
    if not spreads.any():
        return spreads
    lately = np.maximum(spreads, scipy.ndimage.median_filter(spreads, SPREAD_NIGHTS, mode="mirror"))
    quiet_spread = max(float(np.quantile(spreads, 0.25)), LEAST_NOISE)
    widening = lately / quiet_spread
    return np.where(widening > WIDE_SAMPLES, np.minimum(usual_noise * widening, lately), 0)


def _from_restless_nights(times: np.ndarray, usual_noise: float) -> np.ndarray:
    """Return the noise of the nights around which the series kept making large jumps, else 0."""
    if len(times) <= RESTLESS_NIGHTS:
        return np.zeros(len(times))
    jumps = np.abs(np.diff(times, prepend=times[1]))
    typical_jumps = scipy.ndimage.median_filter(jumps, RESTLESS_NIGHTS, mode="mirror")
    return np.where(typical_jumps > RESTLESS_JUMP * usual_noise, RESTLESS_MARGIN * typical_jumps, 0)


def _since_speed_ups(times: np.ndarray, usual_noise: float) -> np.ndarray:
    """Return the noise of the nights since a speed-up, if the series has been noisier since then, else 0.

    A rewritten kernel has a noise of its own, which the many quiet nights of the old kernel would drown. Only the
    last night gets the margin for a noise that rests on few nights, or that margin would hide the speed-up itself.
    """
    noise = np.zeros(len(times))
    gains = _gains(times)
    for start in np.flatnonzero(gains > SPEED_UP_SIGMAS * usual_noise):
        is_within_new_noise = gains[start] <= SPEED_UP_SIGMAS * noise[start]
        if is_within_new_noise or start < len(times) - MEMORY:
            continue
        jumps = _recent_jumps(times[start:])
        afresh = _noise_of_jumps(jumps)
        if afresh > NOISIER * usual_noise:
            noise[start:] = afresh
            noise[-1] = afresh * _margin_for_few(len(jumps))
    return noise


def _gains(times: np.ndarray) -> np.ndarray:
    """Return how much faster each night was than the fastest of the few nights before it."""
    fastest_lately = scipy.ndimage.minimum_filter1d(times, MIN_HISTORY, origin=(MIN_HISTORY - 1) // 2, mode="nearest")
    return np.append(0, fastest_lately[:-1] - times[1:])
