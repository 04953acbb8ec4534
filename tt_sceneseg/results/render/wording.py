"""Results in words, shared by the terminal, the Prefect artifacts and the report."""

from typing import Any

import pandas as pd

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.analysis.verdict import tally

CLOCKS = {
    "card": "times are on the card",
    "sim": "times are simulated clocks, not time on silicon",
    "cpu": "no C++ was compiled or run; times are the host's, and say nothing about a card",
}
Table = tuple[list[str], list[list[str]]]  # headings, and rows of cells


def setting(run: pd.DataFrame) -> str:
    row = run.iloc[0]
    weights = (
        "STAND-IN weights, not the trained network" if text(row["weights_source"]) == "seeded" else "the given weights"
    )
    return f"Backend {row['backend']} ({CLOCKS.get(row['backend'], '')}), with {weights}."


def text(value: Any, form: str = "") -> str:
    return "" if pd.isna(value) else format(value, form)


def duration(value: Any, unit: Any) -> str:
    if pd.isna(value):
        return ""
    if text(unit) != "ns":
        return f"{value:,.0f} clocks"
    scale, name = next((pair for pair in ((1e9, "s"), (1e6, "ms")) if value >= pair[0]), (1e3, "µs"))
    return f"{value / scale:.1f} {name}"


def timed(row: Any) -> str:
    return duration(row.time, row.time_unit) + (
        " (launch cost)" if pd.notna(row.at_launch_cost) and row.at_launch_cost else ""
    )


def amount(value: Any, unit: str = "") -> str:
    if pd.isna(value):
        return ""
    scale, prefix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= pair[0]), (1, ""))
    return f"{value / scale:.{1 if prefix else 0}f} {prefix}{unit}".strip()


WORK_HEADINGS = ["programs", "multiply-adds", "DRAM", "floor", "bound", "estimate"]


def work_cells(row: Any) -> list[str]:
    counts = [text(row.programs), amount(row.macs), amount(row.dram_bytes, "B")]
    return [*counts, duration(row.floor_ns, "ns"), text(row.bound), duration(row.estimated_ns, "ns")]


def against_cells(row: Any, time: float) -> list[str]:
    return [
        duration(time, "ns"),
        *(text(time / each, ".2f") if each else "" for each in (row.floor_ns, row.estimated_ns)),
    ]


AGAINST_HEADINGS = ["measured", "over floor", "over estimate"]


def work_table(run: pd.DataFrame) -> Table:
    """A time is held against the floor only if it was measured on a card."""
    rows, on_card = run[run["floor_ns"].notna()].itertuples(), run["backend"].iloc[0] == "card"
    cells = [
        [f"{r.probe} {r.case}", r.variant, *work_cells(r), *(against_cells(r, r.time) if on_card else [])] for r in rows
    ]
    return ["case", "variant", *WORK_HEADINGS, *(AGAINST_HEADINGS if on_card else [])], cells


def status(row: Any) -> str:
    flaky = row.status == "passed" and pd.notna(row.attempts) and row.attempts > 1
    return f"passed, flaky ({row.attempts} attempts)" if flaky else row.status


def remarks(run: pd.DataFrame) -> list[str]:
    """The best setting of each sweep, and what could not be checked."""
    best = run[run["best_setting"].fillna(False)].itertuples()
    lines = []
    for row in best:
        by_estimate = row.at_launch_cost is not pd.NA and row.at_launch_cost and pd.notna(row.estimated_ns)
        why = f", by its estimate of {duration(row.estimated_ns, 'ns')} on a p150" if by_estimate else ""
        lines.append(f"Best of {row.probe} {row.case}: {row.variant}, {timed(row)}{why}")
    if run["at_launch_cost"].fillna(False).any():
        lines.append("A time at launch cost is that of an empty program. Its speed-up counts launches, not arithmetic.")
    for note, rows in run.groupby("note", sort=False):
        row, more = rows.iloc[0], f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        lines.append(f"{row['probe']} {row['case']} {row['variant']}{more}: {note}")
    return lines


def remarks_on(review: Review) -> list[str]:
    """The run's remarks, after a word on a run that stays out of the history."""
    if not review.is_aside:
        return remarks(review.run)
    tree = "a dirty tree" if review.run["git_dirty"].any() else f"branch {review.run['git_branch'].iloc[0]}"
    aside = f"This is a run of {tree}. It is judged against the scheduled history, and stays out of its baseline."
    return [aside, *remarks(review.run)]


def probes_table(run: pd.DataFrame) -> Table:
    lines = []
    for probe, rows in run.groupby("probe", sort=False):
        speedups = rows.loc[(rows["variant"] == "kernel") | rows["best_setting"].fillna(False), "speedup"].dropna()
        ends = dict.fromkeys(f"{each:.2f}x" for each in (speedups.min(), speedups.max()) if pd.notna(each))
        lines.append([probe, str(rows["case"].nunique()), tally(rows["status"]), " to ".join(ends)])
    return ["probe", "cases", "rows", "speed-up of kernel"], lines


def results_table(run: pd.DataFrame) -> Table:
    return ["probe", "case", "variant", "status", "abs error", "rel error", "time", "speed-up"], [
        [
            *(
                row.probe,
                row.case,
                row.variant,
                status(row),
                text(row.max_abs_err, ".1e"),
                text(row.max_rel_err, ".1e"),
            ),
            timed(row),
            "" if pd.isna(row.speedup) or row.variant == "stock" else f"{row.speedup:.2f}x",
        ]
        for row in run.itertuples()
    ]


def trouble(run: pd.DataFrame) -> list[tuple[str, str | None]]:
    """Each reason why rows did not pass, once, with the command that shows it again."""
    found = []
    for _, rows in run[run["status"] != "passed"].groupby(["status", "reason"], sort=False, dropna=False):
        row, more = rows.iloc[0], f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        check = f" {row['failed_check']}" if row["status"] == "failed" else ""
        line = f"{row['probe']} {row['case']} {row['variant']}{more}: {row['status']}{check}: {text(row['reason'])}"
        found.append((line, None if row["status"] == "not_run" else text(row["reproduce"])))
    return sorted(found, key=lambda pair: pair[1] is None)
