"""The rows of one backend, board and seed, as arrays that are quick to look things up in."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tt_sceneseg.results.analysis.baseline import KEY, is_true
from tt_sceneseg.results.analysis.metrics import Change
from tt_sceneseg.results.analysis.open_changes import NOTHING_ACCEPTED, Move


class Series(NamedTuple):
    """One series of a history."""

    number: int  # its index in `History.series`
    key: tuple[str, str, str]  # probe, case and variant
    rows: np.ndarray  # their positions in the history, oldest first


class History:
    """Rows that are sorted by their start, and that `series.numbered` has given one history.

    A row goes by its position here, and a night by its number: the first run is night 0.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.backend = str(frame["backend"].iloc[0])
        self.night_of_row, self.run_ids = pd.factorize(frame["run_id"])
        self.first_row_of_night = np.unique(self.night_of_row, return_index=True)[1]
        self.series_of_row = pd.factorize(frame["series"])[0]
        self.passed = is_true(frame["status"] == "passed").to_numpy()
        self.ran = ~is_true(frame["status"] == "not_run").to_numpy()

        rows_by_series = grouped(self.series_of_row)
        keys = frame[KEY].iloc[[rows[0] for rows in rows_by_series]].itertuples(index=False, name=None)
        self.series = [Series(number, key, rows_by_series[number]) for number, key in enumerate(keys)]

    def numbers(self, column: str) -> np.ndarray:
        """Return a column as floats, with NaN for a null."""
        return self.frame[column].to_numpy(float, na_value=np.nan)

    @cached_property
    def on_latest_grid(self) -> np.ndarray:
        """Say which rows ran on the same grid as the latest of their series. Only their figures can be compared.

        A simulator's grid is only a setting. If a card's grid changes, so has the card, and all its rows count.
        """
        grids = pd.Series(pd.factorize(self.frame["grid"])[0])
        if self.backend != "sim" or grids.max() < 1:
            return np.ones(len(grids), bool)
        grids = grids.mask(grids < 0)  # a run that never opened its device has no grid
        return (grids.isna() | (grids == grids.groupby(self.series_of_row).transform("last"))).to_numpy()

    def passed_rows(self, series: Series) -> np.ndarray:
        return series.rows[self.passed[series.rows]]

    def accepted_row(self, series: Series, what: str) -> int | None:
        """Return the last row of this series at which a change of this kind was accepted."""
        return self._accepted_rows.get((series.number, what))

    def accepted_among(self, rows: np.ndarray, series: Series, what: str) -> int:
        """Return the position of that row among these rows of the series, or of the next if it is not among them."""
        row = self.accepted_row(series, what)
        return NOTHING_ACCEPTED if row is None else int(np.searchsorted(rows, row))

    def accepted_night(self, what: str) -> int:
        """Return the last night at which a change of this kind was accepted, in any series."""
        rows = [row for (_, kind), row in self._accepted_rows.items() if kind == what]
        return int(self.night_of_row[rows].max(initial=NOTHING_ACCEPTED))

    @cached_property
    def _accepted_rows(self) -> dict[tuple[int, str], int]:
        accepted = self.frame["accepted"]
        marked = np.flatnonzero(is_true(accepted.notna() & (accepted != "")))
        last_rows = {}
        for row, kinds in zip(marked.tolist(), accepted.iloc[marked], strict=True):
            for what in kinds.split():
                last_rows[int(self.series_of_row[row]), what] = row
        return last_rows

    def change(self, rows: np.ndarray, move: Move, metric: str, **details: Any) -> Change:
        """Turn a move among these rows into a change."""
        old_row = self.frame.index[rows[move.position - 1]]
        new_row = self.frame.index[rows[move.position]]
        return Change(old_row, new_row, metric, move.direction, move.before, move.after, **details)


def grouped(numbers: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """Return the positions at which each of the numbers 0, 1, 2 and so on stands, for at least `count` numbers."""
    positions = np.argsort(numbers, kind="stable")
    ends = np.cumsum(np.bincount(numbers, minlength=count))
    return np.split(positions, ends[:-1])
