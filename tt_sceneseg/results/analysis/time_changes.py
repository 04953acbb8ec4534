"""The changes in the times of a history: each series' own, and those of the whole machine.

Times are judged as logarithms, so that a difference is a ratio.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tt_sceneseg.results.analysis import judge, levels, machine, noise, open_changes
from tt_sceneseg.results.analysis.history import History, Series, grouped
from tt_sceneseg.results.analysis.levels import LAST_NIGHT_SIGMAS, LEVEL_NIGHTS, MIN_CHANGE, Levels
from tt_sceneseg.results.analysis.metrics import BASELINES, Change
from tt_sceneseg.results.analysis.noise import MIN_HISTORY, median
from tt_sceneseg.results.analysis.open_changes import Move

EARLY_NOISE = {"sim": 0.005, "card": 0.05}  # assumed until a series has a history; a host's is anyone's guess
STEADY_NOISE = 0.02  # a series with no more noise than this has nothing to gain from the stock beside it
STEADIER = 0.8  # of the series' own noise; its multiple of stock's time must have less, to be judged in its place
OWN_FRACTION = 1 / 3  # of a change against stock, that the series' own time must show for the change to be its own
TOO_NOISY = 0.2  # a series in which so large a change would not show is named as not judged

SHORT_HISTORY = "short history"
NOISY = "noisy"
SECOND_SPEED = "second speed"


class Unjudged(NamedTuple):
    """Why a series' last time could not be judged, or only roughly."""

    reason: str  # SHORT_HISTORY, NOISY or SECOND_SPEED
    last_ratio: float = 1.0  # its last time over its level, if it has one
    smallest_ratio: float = 1.0  # the smallest change that would have been listed, if it is NOISY


class _Track(NamedTuple):
    """A series' times as they are judged, and what they show."""

    rows: np.ndarray
    times: np.ndarray  # without the machine's shift, or over stock's
    noise: np.ndarray  # of each night
    levels: Levels
    against: str | None

    @property
    def last_noise(self) -> float:
        return float(self.noise[-1])


class Times:
    """One column of times of a history, and what it shows of the series that are `alive`."""

    def __init__(self, history: History, metric: str, alive: Sequence[Series]) -> None:
        self._history = history
        self._metric = metric
        self._measured = history.numbers(metric)
        self._spreads = history.numbers("time_spread")
        self._early_noise = EARLY_NOISE.get(history.backend) if metric == "time" else None

        self._is_usable = self._by_latest_clock() & history.on_latest_grid
        self._logs = np.log(np.where(self._is_usable, self._measured, np.nan))
        self._rows = [series.rows[self._is_usable[series.rows]] for series in history.series]
        self._still_timed = [series for series in alive if self._is_still_timed(series)]

        self.changes: list[Change] = []
        self.unjudged: list[tuple[Series, Unjudged]] = []
        for series in self._still_timed:
            self._judge(series)
        if self._still_timed:
            self.changes += self._changes_of_machine()

    def _by_latest_clock(self) -> np.ndarray:
        """Say which rows have a time from the same clock as the latest. Another clock's cannot be set beside it."""
        is_timed = self._measured > 0
        if not is_timed.any():
            return is_timed
        clocks = pd.factorize(self._history.frame["time_source"])[0]
        return is_timed & (clocks == clocks[is_timed][-1])

    def _is_still_timed(self, series: Series) -> bool:
        """Say whether a series has times, and has not passed without one since. No run could undo its changes then."""
        timed_rows = self._rows[series.number]
        if not len(timed_rows):
            return False
        later_rows = series.rows[series.rows > timed_rows[-1]]
        return not self._history.passed[later_rows].any()

    def _judge(self, series: Series) -> None:
        """Add the series' open changes, and the reason if it could not be judged."""
        rows = self._rows[series.number]
        is_short = len(rows) <= MIN_HISTORY
        if is_short:
            self.unjudged.append((series, Unjudged(SHORT_HISTORY)))
            if self._early_noise and len(rows) > 1:
                self.changes += self._own_changes(series, self._track(rows, self._own_times, self._early_noise))
            return

        own = self._track(rows, self._own_times, self._own_noise[series.number])
        paired = self._steadier_beside_stock(series, own)
        changes = list(self._changes_against_stock(series, paired, own) if paired else self._own_changes(series, own))
        self.changes += changes
        doubt = _doubt(paired or own)
        if doubt and all(change.direction != judge.WORSE for change in changes):
            self.unjudged.append((series, doubt))

    def _track(self, rows: np.ndarray, times: np.ndarray, usual_noise: float, against: str | None = None) -> _Track:
        noise_by_night = noise.by_night(times[rows], usual_noise, self._spreads[rows])
        first_nights = 1 if self._early_noise else 2  # a host's first time may be odd for any reason
        shown = levels.find(times[rows], noise_by_night, first_nights)
        return _Track(rows, times[rows], noise_by_night, shown, against)

    def _own_changes(self, series: Series, own: _Track) -> Iterator[Change]:
        for move in self._moves(series, own):
            yield self._change(own, move)

    def _moves(self, series: Series, track: _Track) -> list[Move]:
        accepted = self._history.accepted_among(track.rows, series, self._metric)
        recent_noise = float(track.noise[-2:].min())  # one doubtful night must not hide the changes before it
        return _open_moves(track.levels, recent_noise, accepted)

    def _change(self, track: _Track, move: Move) -> Change:
        """Turn a move into a change, with the two times as they were measured, and what was taken out of them."""
        old_row, new_row = track.rows[move.position - 1 : move.position + 1]
        measured_move = self._logs[new_row] - self._logs[old_row]
        judged_move = track.times[move.position] - track.times[move.position - 1]
        return self._history.change(
            track.rows,
            move._replace(before=self._measured[old_row], after=self._measured[new_row]),
            self._metric,
            ratio=math.exp(move.after - move.before),
            machine_ratio=math.exp(measured_move - judged_move),
            against=track.against,
        )

    # The machine

    @cached_property
    def _usable_rows_by_night(self) -> list[np.ndarray]:
        return [rows[self._is_usable[rows]] for rows in grouped(self._history.night_of_row)]

    @cached_property
    def _shifts(self) -> np.ndarray:
        """The machine's shift on each night, from all the series of that night."""
        history = self._history
        nights = (machine.Night(history.series_of_row[rows], self._logs[rows]) for rows in self._usable_rows_by_night)
        return machine.shifts(nights, np.array([series.key[-1] in BASELINES for series in history.series]))

    @cached_property
    def _own_times(self) -> np.ndarray:
        """Each row's time without the machine's shift."""
        return self._logs - self._shifts[self._history.night_of_row]

    @cached_property
    def _own_noise(self) -> np.ndarray:
        return noise.usual([self._own_times[rows] for rows in self._rows])

    def _changes_of_machine(self) -> Iterator[Change]:
        """Judge the machine's shift like the time of a series. One series alone says nothing of the machine."""
        nights = np.flatnonzero([len(rows) > 1 for rows in self._usable_rows_by_night])
        if len(nights) <= MIN_HISTORY:
            return
        shifts = self._shifts[nights]
        usual_noise = max(noise.usual([shifts])[0], noise.LEAST_NOISE)
        shown = levels.find(shifts, np.full(len(nights), usual_noise), first_nights=2)
        accepted = int(np.searchsorted(nights, self._history.accepted_night("machine"), side="right")) - 1
        rows = self._history.first_row_of_night[nights]
        for move in _open_moves(shown, usual_noise, accepted):
            factors = move._replace(before=math.exp(move.before), after=math.exp(move.after))
            ratio = factors.after / factors.before
            yield self._history.change(rows, factors, self._metric, ratio=ratio, is_of_machine=True)

    # The stock that was timed beside a series

    @cached_property
    def _over_stock(self) -> np.ndarray:
        """Each row's time over that of its case's `stock` in the same run. It is NaN for stock's own rows."""
        frame = self._history.frame
        is_stock = (frame["variant"] == "stock").to_numpy(bool)
        stock_times = pd.Series(np.where(is_stock, self._logs, np.nan), index=frame.index)
        cases = [frame[name] for name in ("run_id", "probe", "case")]
        beside = stock_times.groupby(cases, sort=False, observed=True).transform("first").to_numpy()
        return np.where(is_stock, np.nan, self._logs - beside)

    @cached_property
    def _paired_rows(self) -> list[np.ndarray]:
        return [rows[~np.isnan(self._over_stock[rows])] for rows in self._rows]

    @cached_property
    def _paired_noise(self) -> np.ndarray:
        return noise.usual([self._over_stock[rows] for rows in self._paired_rows])

    def _steadier_beside_stock(self, series: Series, own: _Track) -> _Track | None:
        """Return the series' times as multiples of stock's, if those say more than its own times do.

        The variants of a case are timed in alternation, so whatever else the machine did then has slowed them alike.
        """
        is_at_second_speed = own.levels.ends_at_second_speed
        if own.last_noise <= STEADY_NOISE and not is_at_second_speed:
            return None
        rows = self._paired_rows[series.number]
        if len(rows) <= MIN_HISTORY or rows[-1] != own.rows[-1]:
            return None
        paired = self._track(rows, self._over_stock, self._paired_noise[series.number], against="stock")
        if paired.last_noise < STEADIER * own.last_noise:
            return paired
        if is_at_second_speed and not paired.levels.ends_at_second_speed:
            return paired
        return None

    def _changes_against_stock(self, series: Series, paired: _Track, own: _Track) -> Iterator[Change]:
        """Yield the changes in a series' multiple of stock's time, but for those in which it is stock that moved."""
        own_times = self._own_times[paired.rows]
        for move in self._moves(series, paired):
            direction = _whose_move(move, paired.levels, own_times, own.last_noise)
            if direction != judge.SAME:
                yield self._change(paired, move._replace(direction=direction))


def _whose_move(move: Move, shown: Levels, own_times: np.ndarray, own_noise: float) -> str:
    """Return the direction of a move against stock for the series itself, by what its own noisy times did.

    It is the move's direction if they went along, SAME if they clearly did not, and else only CHANGED.
    """
    starts = [stretch.start for stretch in shown.stretches]
    start = max(start for start in starts if start < move.position)
    end = min((start for start in starts if start > move.position), default=len(own_times))
    before = own_times[start : move.position][-LEVEL_NIGHTS:]
    after = own_times[move.position : end][:LEVEL_NIGHTS]

    own_move = median(after) - median(before)
    move_against_stock = move.after - move.before
    if own_move / move_against_stock >= OWN_FRACTION:
        return move.direction
    uncertainty = own_noise * math.sqrt(1 / len(before) + 1 / len(after))
    if abs(move_against_stock - own_move) > LAST_NIGHT_SIGMAS * uncertainty:
        return judge.SAME
    return judge.CHANGED


def _open_moves(shown: Levels, recent_noise: float, accepted: int) -> list[Move]:
    """Return the open moves between levels of time. Two levels are the same if the noise is larger than their gap."""
    rule = partial(_direction, threshold=math.expm1(max(MIN_CHANGE, recent_noise)))
    return open_changes.find(shown.stretches, rule, accepted, lasting=MIN_HISTORY)


def _direction(before: float, after: float, threshold: float) -> str:
    ratio = math.exp(after - before)
    return judge.of_time(ratio, ratio, threshold)


def _doubt(track: _Track) -> Unjudged | None:
    """Say why the last night of a series with enough history could have hidden a large change."""
    shown = track.levels
    last_ratio = math.exp(track.times[-1] - shown.stretches[-1].level)
    smallest_ratio = math.exp(shown.smallest_change)
    if smallest_ratio > 1 + TOO_NOISY:
        return Unjudged(NOISY, last_ratio, smallest_ratio)
    if shown.ends_at_second_speed and last_ratio > smallest_ratio:
        return Unjudged(SECOND_SPEED, last_ratio)
    return None
