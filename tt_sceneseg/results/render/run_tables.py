"""A run as tables of text: a line for each probe, a line for each row, and the counted work.

The answer stands in the first columns, since a narrow window cuts off the last ones.
"""

from collections.abc import Collection
from typing import Any

import pandas as pd

from tt_sceneseg.results.analysis.verdict import tally
from tt_sceneseg.results.render import run_wording, wording
from tt_sceneseg.results.render.wording import Table

WORK_HEADINGS = ["multiply-adds", "vector cycles", "DRAM", "transfers", "floor", "estimate", "bound"]
MEASURED_HEADINGS = ["measured", "over floor", "over estimate"]


def speedups(run: pd.DataFrame) -> pd.Series:
    """Give each row's speed-up over stock, or null where there is none to show.

    A `cpu` run has none: the ratio of two torch forms on the host says nothing about a kernel.
    """
    is_shown = (run["backend"] != "cpu") & (run["variant"] != "stock") & (run["speedup"] > 0)
    return run["speedup"].where(is_shown.fillna(False))


def leading_speedups(rows: pd.DataFrame) -> pd.Series:
    """Give the speed-ups that stand for a probe.

    They are those of `kernel` and of each setting that may be its sweep's best. A probe with neither gives all it has.
    """
    shown = speedups(rows)
    contenders = [(row["case"], row["variant"]) for sweep in run_wording.sweeps_of(rows) for row in sweep.contenders]
    is_leading = (rows["variant"] == "kernel") | pd.MultiIndex.from_frame(rows[["case", "variant"]]).isin(contenders)
    return (shown[is_leading] if is_leading.any() else shown).dropna()


def speedup_range(values: pd.Series) -> str:
    """Write the least and the greatest of these speed-ups, or one figure if both read the same."""
    least = wording.speedup(values.min())
    greatest = wording.speedup(values.max())
    return least if least == greatest else f"{least} to {greatest}"


def by_probe(run: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Split a run into each probe's name and rows. Probes with failures come first."""
    probes = run_wording.worst_first(run)["probe"].unique()
    return [(probe, run[run["probe"] == probe]) for probe in probes]


def probes_table(run: pd.DataFrame) -> Table:
    """Make a table with a line for each probe."""
    lines = [
        [probe, str(rows["case"].nunique()), tally(rows["status"]), speedup_range(leading_speedups(rows))]
        for probe, rows in by_probe(run)
    ]
    return _without_empty_columns(["probe", "cases", "rows", "speed-up"], lines)


def results_table(run: pd.DataFrame) -> Table:
    """Make a table with a line for each row. Rows that did not pass come first."""
    time_heading = "host time" if run_wording.backend(run) == "cpu" else "time"
    headings = ["status", "probe", "case", "variant", "speed-up", time_heading, "abs error", "rel error"]
    rows = run_wording.worst_first(run.assign(speedup=speedups(run)))
    lines = [
        [
            wording.status(row),
            row.probe,
            row.case,
            row.variant,
            wording.speedup(row.speedup),
            wording.timed(row),
            wording.text(row.max_abs_err, ".1e"),
            wording.text(row.max_rel_err, ".1e"),
        ]
        for row in rows.itertuples()
    ]
    return _without_empty_columns(headings, lines)


def work_table(run: pd.DataFrame) -> Table:
    """Make a table of each variant's counted work. A time is held against the floor only if a card measured it."""
    on_card = run_wording.backend(run) == "card"
    headings = ["case", "variant", "programs", *WORK_HEADINGS]
    if on_card:
        headings += MEASURED_HEADINGS
    lines = []
    for row in run[run["floor_ns"].notna()].itertuples():
        cells = [f"{row.probe} {row.case}", row.variant, wording.text(row.programs), *work_cells(row)]
        if on_card:
            cells += measured_cells(row, row.time)
        lines.append(cells)
    return headings, lines


def work_cells(row: Any) -> list[str]:
    """Give the cells under WORK_HEADINGS."""
    return [
        wording.amount(row.macs),
        wording.amount(row.vector_cycles),
        wording.amount(row.dram_bytes, "B"),
        wording.amount(row.transfers),
        wording.duration(row.floor_ns, "ns"),
        wording.duration(row.estimated_ns, "ns"),
        wording.text(row.bound),
    ]


def measured_cells(row: Any, measured_ns: float) -> list[str]:
    """Give the cells under MEASURED_HEADINGS."""
    over_floor = wording.ratio(measured_ns / row.floor_ns) if row.floor_ns else ""
    over_estimate = wording.ratio(measured_ns / row.estimated_ns) if row.estimated_ns else ""
    return [wording.duration(measured_ns, "ns"), over_floor, over_estimate]


def without_columns(table: Table, unwanted: Collection[str]) -> Table:
    """Leave out the columns that have these headings."""
    headings, lines = table
    kept = [index for index, heading in enumerate(headings) if heading not in unwanted]
    return [headings[index] for index in kept], [[cells[index] for index in kept] for cells in lines]


def _without_empty_columns(headings: list[str], lines: list[list[str]]) -> Table:
    empty = [heading for index, heading in enumerate(headings) if not any(cells[index] for cells in lines)]
    return without_columns((headings, lines), empty)
