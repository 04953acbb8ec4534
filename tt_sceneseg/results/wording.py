"""Results in words, shared by the terminal, the Prefect artifacts and the report."""

from collections import Counter
from typing import Any

import pandas as pd

from tt_sceneseg.results.changes import MACHINE
from tt_sceneseg.results.steps import MIN_HISTORY

CLOCKS = {
    "card": "times are on the card",
    "sim": "times are simulated clocks, not time on silicon",
    "cpu": "times are the host's, and say nothing about a card",
}
Table = tuple[list[str], list[list[str]]]  # headings, and rows of cells


def exit_status(run: pd.DataFrame) -> int:
    statuses = set(run["status"])
    unfinished = {"hung", "crashed", "not_run"} | ({"unsupported"} if run["backend"].iloc[0] == "card" else set())
    return 1 if "failed" in statuses else 3 if statuses & unfinished or not run["run_complete"].all() else 0


def verdict(run: pd.DataFrame) -> str:
    counts = Counter(run["status"])
    flaky = int(((run["status"] == "passed") & (run["attempts"].fillna(0) > 1)).sum())
    word = {0: "PASSED", 1: "FAILED", 3: "NOT ALL MEASURED"}[exit_status(run)]
    text = f"{word}: " + ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in counts.most_common())
    return (
        text + (f", {flaky} flaky" if flaky else "") + ("" if run["run_complete"].all() else "; the run is incomplete")
    )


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


def status(row: Any) -> str:
    return f"passed, flaky ({row.attempts} attempts)" if row.status == "passed" and row.attempts > 1 else row.status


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
            duration(row.time, row.time_unit),
            "" if pd.isna(row.speedup) or row.variant == "stock" else f"{row.speedup:.2f}x",
        ]
        for row in run.itertuples()
    ]


def changes_table(changes: pd.DataFrame) -> Table:
    return ["direction", "what", "change", "since run", "what else differed"], [
        [row.direction, _subject(row), _change(row), row.first_run, row.differed or "nothing recorded"]
        for row in changes.itertuples()
    ]


def changes_summary(changes: pd.DataFrame) -> str:
    counts = ", ".join(f"{count} {direction}" for direction, count in Counter(changes["direction"]).items())
    summary = f"Changes: {counts}." if counts else "No changes."
    if short := changes.attrs.get("too_little_history"):
        summary += f" Too little history to judge the time of {short} series: each needs {MIN_HISTORY} earlier runs."
    return summary


def _subject(row: Any) -> str:
    return f"{row.backend} " + (
        f"the whole machine {row.host}" if row.probe == MACHINE else f"{row.probe} {row.case} {row.variant}"
    )


def _change(row: Any) -> str:
    if row.probe == MACHINE:
        return f"every time {row.ratio - 1:+.0%}"
    if row.metric == "time":
        before, after = (
            duration(value, "sim_clocks" if row.backend == "sim" else "ns") for value in (row.before, row.after)
        )
        return f"time {before} → {after} ({row.ratio - 1:+.0%})"
    if row.metric == "error":
        return f"error {row.before:.1e} → {row.after:.1e}"
    return "output bits" if row.metric == "output" else f"{row.before} → {row.after}"
