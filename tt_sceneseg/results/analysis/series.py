"""Which rows are each other's history.

A series is one variant of one case, on one backend and board, with the same inputs. Weights and channel order are
among those inputs only for a variant that uses them. Other rows have a null there, but so may a row that did not
pass, since a probe can ask for its inputs late. And before format version 3, every row had both, used or not.
"""

import numpy as np
import pandas as pd

from tt_sceneseg.results.analysis import baseline
from tt_sceneseg.results.analysis.baseline import KEY

ASKED_FOR = ("weights_hash", "channel_order")  # the inputs that a probe may do without
SERIES_INPUTS = [f"series_{name}" for name in ASKED_FOR]  # columns: the value that a row's series has, as a number
RUN_INPUTS = [f"run_{name}" for name in ASKED_FOR]  # columns: the value that a row's run had, as a number
NONE = -1  # in those columns; it is the number that `pd.factorize` gives a null


def numbered(rows: pd.DataFrame, judged: str | None) -> pd.DataFrame:
    """Add the columns `series`, `history`, SERIES_INPUTS and RUN_INPUTS to rows that are sorted by their start.

    The series of one `history` have their backend, board and seed in common.
    """
    histories = _group_numbers(rows["backend"], baseline.machines(rows), rows["seed"])
    variants = _group_numbers(*(rows[name] for name in ("backend", *KEY)))
    variants_in_history = _group_numbers(histories, variants)
    added = {"history": histories}
    for name, series_column, run_column in zip(ASKED_FOR, SERIES_INPUTS, RUN_INPUTS, strict=True):
        stored = pd.Series(pd.factorize(rows[name])[0], index=rows.index)
        if stored.nunique() <= 1 or stored.min() > NONE:  # there is no null to tell from a value
            added[series_column] = stored
            added[run_column] = stored
            continue
        stored = stored.mask(stored == NONE)
        of_run = _value_of_run(stored, rows["run_id"], histories)
        filled = _filled(stored, of_run, variants_in_history)
        is_used = _is_used(stored, variants, rows, judged)
        added[series_column] = filled.where(is_used).fillna(NONE).astype(int)
        added[run_column] = of_run.fillna(NONE).astype(int)
    inputs = [added[column] for column in SERIES_INPUTS]
    added["series"] = _group_numbers(variants_in_history, rows["sample_hash"], *inputs)
    return rows.assign(**added)


def _group_numbers(*columns: pd.Series) -> pd.Series:
    """Give the same number to the rows that agree in all these columns. A null is a value like any other."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        numbers = pd.factorize(numbers * len(values) + codes)[0]
    return pd.Series(numbers, index=columns[0].index)


def _value_of_run(stored: pd.Series, run_ids: pd.Series, histories: pd.Series) -> pd.Series:
    """Return the value of each row's run. A run in which no probe asked for it goes on with that of the run before."""
    in_run = stored.groupby(run_ids, observed=True).transform("first")
    return in_run.groupby(histories).ffill()


def _filled(stored: pd.Series, of_run: pd.Series, variants: pd.Series) -> pd.Series:
    """Fill each null with its run's value if the variant has ever had that, and else from the variant's other rows.

    So a row that crashed before its probe asked never starts a series of its own.
    """
    known = pd.MultiIndex.from_arrays([variants, stored])
    has_had_it = pd.MultiIndex.from_arrays([variants, of_run]).isin(known)
    filled = stored.fillna(of_run.where(has_had_it))
    return filled.groupby(variants).ffill().groupby(variants).bfill()


def _is_used(stored: pd.Series, variants: pd.Series, rows: pd.DataFrame, judged: str | None) -> pd.Series:
    """Say for each row whether its variant uses the input: it does unless its newest row that passed has a null.

    A run that stands aside has a say only if it is the one that is judged, or if no other has passed.
    """
    passed = baseline.is_true(rows["status"] == "passed")
    counts = ~baseline.is_aside(rows) | baseline.is_true(rows["run_id"] == judged)
    has_value = stored.notna().astype(float)
    by_baseline = has_value.where(passed & counts).groupby(variants).transform("last")
    by_any_run = has_value.where(passed).groupby(variants).transform("last")
    return by_baseline.fillna(by_any_run) != 0


def fits(series_inputs: np.ndarray, run_inputs: np.ndarray) -> np.ndarray:
    """Say whether runs had a series' inputs, as far as it uses any. The last axis has one number for each input."""
    return ((series_inputs == NONE) | (series_inputs == run_inputs)).all(axis=-1)


def with_inputs_of(rows: pd.DataFrame, run_id: str) -> pd.DataFrame:
    """Return the series that this run has, and the others that it could have had with its weights and channel order."""
    run = rows[rows["run_id"] == run_id]
    could_have = fits(rows[SERIES_INPUTS].to_numpy(), run[RUN_INPUTS].max().to_numpy())
    return rows[rows["series"].isin(run["series"]) | could_have]
