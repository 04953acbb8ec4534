"""Which runs form the baseline, and which stand aside: those of a dirty tree or of another branch."""

import pandas as pd

TRUNKS = ("main", "master")
INPUTS = ["seed", "channel_order", "weights_hash"]
KEY = ["probe", "case", "variant"]


def is_true(column: pd.Series) -> pd.Series:
    """Return a column of flags as plain booleans, with a null as False."""
    return column.eq(True).fillna(False).astype(bool)


def machines(rows: pd.DataFrame) -> pd.Series:
    """Name each row's machine. History follows the board; without a serial number, the host's name is all there is."""
    boards = rows["board_id"].astype(object).fillna("")
    hosts = rows["host"].astype(object).fillna("")
    without_serial = [board for board in boards.unique() if not board or board.removeprefix("card").isdigit()]
    return boards.mask(boards.isin(without_serial), hosts + " " + boards)


def is_aside(rows: pd.DataFrame) -> pd.Series:
    """Say which rows are of a dirty tree, or of another branch than that of their probe's history."""
    is_dirty = is_true(rows["git_dirty"])
    has_branch = rows["git_branch"].notna()
    if not has_branch.any():
        return is_dirty
    sources = rows.loc[has_branch, ["probe", "git_branch", "git_ref", "scheduled"]].drop_duplicates(keep="last")
    trunks = {probe: _trunk(of_probe) for probe, of_probe in sources.groupby("probe", observed=True)}
    is_elsewhere = rows["git_branch"] != rows["probe"].map(trunks)
    return is_dirty | is_true(has_branch & is_elsewhere)


def _trunk(rows: pd.DataFrame) -> str:
    """Return the branch of a probe's history: the one that a schedule names, or else `main`, `master` or the first."""
    scheduled = rows[is_true(rows["scheduled"])]
    with_ref = scheduled[scheduled["git_ref"].notna()]
    if len(with_ref):
        return str(with_ref["git_branch"].iloc[-1])
    candidates = scheduled if len(scheduled) else rows
    branches = list(candidates["git_branch"])
    return str(next((name for name in TRUNKS if name in branches), branches[0]))


def history(rows: pd.DataFrame, judged: str | None) -> pd.DataFrame:
    """Return the baseline's rows and those of the run `judged`. A variant that has only rows aside keeps them."""
    aside = is_aside(rows)
    if not aside.any():
        return rows
    variants = [rows[name] for name in ("backend", *KEY)]
    has_baseline = (~aside).groupby(variants, observed=True).transform("any")
    return rows[~aside | ~has_baseline | (rows["run_id"] == judged)]
