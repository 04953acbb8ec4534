"""A small chart for each case, with each variant's time over its own median."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

RUNS = 90  # the newest, which a chart shows
LEFT, RIGHT = 24, 236  # the places of the first and the last run in the chart's SVG
MIDDLE, HALF_HEIGHT = 36, 32  # the place of the median, and its distance from the top
LEAST_REACH = 0.05  # from the median to the top, as a logarithm, so that a steady time looks steady

USUAL_COLOURS = {"kernel": "#1f63c6", "stock": "#8a93a2", "plain": "#c77700", "exact": "#8a3fc0"}
# Other variants go round the colour wheel by the golden angle, which keeps any number of them apart.
FIRST_HUE, GOLDEN_ANGLE = 170, 137.5


class Line(NamedTuple):
    variant: str
    colour: str
    points: str


class Mark(NamedTuple):
    """The run with which a time changed."""

    x: float
    direction: str


class Chart(NamedTuple):
    probe: str
    case: str
    top: float  # the ratio at the top edge
    first_date: str
    last_date: str
    lines: list[Line]
    marks: list[Mark]


def charts(history: pd.DataFrame, changes: pd.DataFrame) -> list[Chart]:
    """Make a chart for each case that has a variant with two times or more."""
    starts = history.groupby("run_id", sort=False)["started_at"].first().tail(RUNS)
    places = dict(zip(starts.index, np.linspace(LEFT, RIGHT, len(starts)).round(1), strict=True))
    timed = history[history["run_id"].isin(places) & (history["time"] > 0)]
    time_changes = changes[(changes["metric"] == "time") & changes["first_run"].isin(places)]
    made = []
    for (probe, case), rows in timed.groupby(["probe", "case"], sort=False, observed=True):
        drawn = _drawable(rows)
        if drawn.empty:
            continue
        offsets = np.log(drawn["time"] / drawn.groupby("variant", observed=True)["time"].transform("median"))
        reach = max(offsets.abs().max(), LEAST_REACH)
        points = drawn.assign(x=drawn["run_id"].map(places), y=MIDDLE - HALF_HEIGHT * offsets / reach)
        marked = time_changes[(time_changes["probe"] == probe) & (time_changes["case"] == case)]
        made.append(
            Chart(
                probe=probe,
                case=case,
                top=float(np.exp(reach)),
                first_date=f"{starts.iloc[0]:%Y-%m-%d}",
                last_date=f"{starts.iloc[-1]:%Y-%m-%d}",
                lines=_lines(points),
                marks=[Mark(places[change.first_run], change.direction) for change in marked.itertuples()],
            )
        )
    return made


def _drawable(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a case's times that were taken by the same clock as its last, of the variants that then make a line."""
    source = rows["time_source"].fillna("")
    comparable = rows[source == source.iloc[-1]]
    return comparable[comparable.duplicated("variant", keep=False)]


def _lines(points: pd.DataFrame) -> list[Line]:
    lines = []
    hue: float = FIRST_HUE
    for variant, rows in points.groupby("variant", observed=True):
        colour = USUAL_COLOURS.get(variant)
        if not colour:
            colour = f"hsl({hue % 360:.0f}, 70%, 35%)"
            hue += GOLDEN_ANGLE
        lines.append(Line(variant, colour, " ".join(map(_point, rows.itertuples()))))
    return lines


def _point(row: Any) -> str:
    return f"{row.x:.1f},{row.y:.1f}"
