"""Which rows are each other's history."""

import pandas as pd

TRUNKS = ("main", "master")
INPUTS = ["seed", "channel_order", "weights_hash"]  # of a whole run
KEY = ["probe", "case", "variant"]


def machines(rows: pd.DataFrame) -> pd.Series:
    """History follows the board. Without a serial number, the host's name is all that there is."""
    board, host = (rows[name].astype(object).fillna("") for name in ("board_id", "host"))
    nameless = [each for each in board.unique() if not each or each.removeprefix("card").isdigit()]
    return board.mask(board.isin(nameless), host + " " + board)


def is_aside(rows: pd.DataFrame) -> pd.Series:
    """Rows of a dirty tree, or of another branch than that of the probe's scheduled history."""
    aside = rows["git_dirty"].eq(True).fillna(False).astype(bool)
    known = rows.loc[rows["git_branch"].notna(), ["probe", "git_branch", "git_ref", "scheduled"]]
    trunks = {probe: _trunk(its) for probe, its in known.drop_duplicates(keep="last").groupby("probe", observed=True)}
    return aside | (rows["git_branch"].notna() & (rows["git_branch"] != rows["probe"].map(trunks))).fillna(False)


def _trunk(rows: pd.DataFrame) -> str:
    scheduled = rows[rows["scheduled"].eq(True).fillna(False)]
    if len(named := scheduled[scheduled["git_ref"].notna()]):
        return str(named["git_branch"].iloc[-1])
    branches = list((scheduled if len(scheduled) else rows)["git_branch"])
    return str(next((name for name in TRUNKS if name in branches), branches[0]))


def history(rows: pd.DataFrame, judged: str | None) -> pd.DataFrame:
    """The baseline, and the run `judged` even if it is aside. A series that has no other rows keeps those aside."""
    aside = is_aside(rows)
    if not aside.any():
        return rows
    has_baseline = (~aside).groupby([rows[name] for name in ("backend", *KEY)], observed=True).transform("any")
    return rows[~aside | ~has_baseline | (rows["run_id"] == judged)]
