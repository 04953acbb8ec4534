"""The section with a line for each probe, and the probe's rows folded beneath it.

Speed-ups are drawn as bars on one logarithmic scale: to the right of 1x for faster, and to the left for slower.
"""

import math
from typing import Any, NamedTuple

import pandas as pd

from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.render import run_tables, wording

MARGIN = 0.05  # at each end of the scale, as a logarithm


class Bar(NamedTuple):
    """A bar's place in its track, in percent."""

    left: float
    width: float
    is_faster: bool


class Scale(NamedTuple):
    """The logarithms of the speed-ups at the two ends of the track."""

    low: float
    high: float

    def place(self, speedup: float) -> float:
        return 100 * (math.log(speedup) - self.low) / (self.high - self.low)

    def bar(self, speedup: float) -> Bar:
        """Draw a bar from 1x to this speed-up."""
        left, right = sorted([self.place(1), self.place(speedup)])
        return Bar(round(left, 1), round(right - left, 1), speedup >= 1)


class RowLine(NamedTuple):
    case: str
    variant: str
    remark: str  # the time on a device; on `cpu`, the error
    status: str  # empty for a plain pass
    speedup: str
    bars: list[Bar]


class ProbeLine(NamedTuple):
    name: str
    cases: int
    tally: str
    has_trouble: bool
    speedups: str
    bars: list[Bar]  # to its least and its greatest speed-up
    rows: list[RowLine]


class Section(NamedTuple):
    lines: list[ProbeLine]
    one_x: float | None  # the place of 1x in the track, or None if the run has no speed-up to show


def section(run: pd.DataFrame) -> Section:
    """Lay out a run's probes, with those that have failures first."""
    run = run.assign(speedup=run_tables.speedups(run))
    logarithms = [0.0, *map(math.log, run["speedup"].dropna())]
    scale = Scale(min(logarithms) - MARGIN, max(logarithms) + MARGIN)
    lines = [_probe_line(probe, rows, scale) for probe, rows in run_tables.by_probe(run)]
    return Section(lines, round(scale.place(1), 1) if run["speedup"].notna().any() else None)


def _probe_line(probe: str, rows: pd.DataFrame, scale: Scale) -> ProbeLine:
    leading = run_tables.leading_speedups(rows)
    ends = [leading.min(), leading.max()] if len(leading) else []
    return ProbeLine(
        name=probe,
        cases=rows["case"].nunique(),
        tally=verdict.tally(rows["status"]),
        has_trouble=not verdict.against(rows).empty,
        speedups=run_tables.speedup_range(leading),
        bars=[scale.bar(speedup) for speedup in ends],
        rows=[_row_line(row, scale) for row in rows.itertuples()],
    )


def _row_line(row: Any, scale: Scale) -> RowLine:
    status = wording.status(row)
    return RowLine(
        case=row.case,
        variant=row.variant,
        remark=_remark(row),
        status="" if status == "passed" else status,
        speedup=wording.speedup(row.speedup),
        bars=[scale.bar(row.speedup)] if pd.notna(row.speedup) else [],
    )


def _remark(row: Any) -> str:
    if row.backend != "cpu" and pd.notna(row.time):
        return wording.timed(row)
    if pd.notna(row.max_rel_err):
        return f"rel error {row.max_rel_err:.1e}"
    return ""
