"""Cases that have vanished, and new cases that are broken from their first run on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tt_sceneseg.results.analysis import judge
from tt_sceneseg.results.analysis.baseline import KEY, is_true
from tt_sceneseg.results.analysis.history import History, Series
from tt_sceneseg.results.analysis.metrics import ABSENT, VANISHED, Change
from tt_sceneseg.results.analysis.open_changes import Move
from tt_sceneseg.results.analysis.series import RUN_INPUTS, SERIES_INPUTS, fits


class Presence:
    """Which nights lack a series that they should have. `all_rows` also has the other boards' rows."""

    def __init__(self, history: History, all_rows: pd.DataFrame) -> None:
        self._history = history
        self._all_rows = all_rows
        self._keys_by_run: dict[str, set[tuple[str, ...]]] = {}

        frame = history.frame
        first_rows = history.first_row_of_night
        self._selections = pd.factorize(frame["selection"].iloc[first_rows])[0]
        self._is_complete = ~is_true(frame["run_complete"].iloc[first_rows].eq(False)).to_numpy()
        self._run_inputs = np.stack([frame[column].to_numpy()[first_rows] for column in RUN_INPUTS], axis=-1)
        self._series_inputs = np.stack([frame[column].to_numpy() for column in SERIES_INPUTS], axis=-1)

        self._gone_since: dict[int, int] = {}  # the first night that lacks a series, by the series' number
        for series in history.series:
            last_night = history.night_of_row[series.rows[-1]]
            later = self._that_should_have(series, np.arange(last_night + 1, len(first_rows)))
            if len(later):
                self._gone_since[series.number] = later[0]

    @property
    def alive(self) -> list[Series]:
        """The series that are not gone. Only their other changes are listed."""
        return [series for series in self._history.series if series.number not in self._gone_since]

    def vanished(self) -> Iterator[Change]:
        """Yield a change for each series that is gone, unless that was accepted or its case has only moved."""
        history = self._history
        for number, night in self._gone_since.items():
            series = history.series[number]
            last_row = series.rows[-1]
            if history.accepted_row(series, VANISHED) == last_row or self._has_elsewhere(night, series):
                continue
            status = history.frame["status"].iloc[last_row]
            rows = np.array([last_row, history.first_row_of_night[night]])
            yield history.change(rows, Move(1, status, VANISHED, judge.of_status(status, None)), "status")

    def broken_from_the_start(self) -> Iterator[Change]:
        """Yield a change for each series that the run before its first lacked, and that has only ever been broken."""
        history = self._history
        for series in self.alive:
            rows = series.rows[history.ran[series.rows]]
            if not len(rows) or history.passed[rows].any() or history.accepted_row(series, "status") is not None:
                continue
            statuses = list(history.frame["status"].iloc[rows])
            if any(judge.of_status(None, status) != judge.WORSE for status in statuses):
                continue
            earlier = self._that_should_have(series, np.arange(history.night_of_row[series.rows[0]]))
            if len(earlier) and not self._has_elsewhere(earlier[-1], series):
                around = np.array([history.first_row_of_night[earlier[-1]], rows[0]])
                yield history.change(around, Move(1, ABSENT, statuses[0], judge.WORSE), "status")

    def _that_should_have(self, series: Series, nights: np.ndarray) -> np.ndarray:
        """Return those of these nights that were complete, had the series' inputs, and were asked for its case.

        A night was asked for the case if it has the same selection as a night that had it.
        """
        if not len(nights):
            return nights
        own_selections = self._selections[self._history.night_of_row[series.rows]]
        was_asked = np.isin(self._selections[nights], own_selections)
        had_inputs = fits(self._series_inputs[series.rows[0]], self._run_inputs[nights])
        return nights[self._is_complete[nights] & had_inputs & was_asked]

    def _has_elsewhere(self, night: int, series: Series) -> bool:
        """Say whether that night's run has the case after all: on another board, or with another sample."""
        run_id = self._history.run_ids[night]
        if run_id not in self._keys_by_run:
            keys = self._all_rows.loc[self._all_rows["run_id"] == run_id, KEY]
            self._keys_by_run[run_id] = set(keys.itertuples(index=False, name=None))
        return series.key in self._keys_by_run[run_id]
