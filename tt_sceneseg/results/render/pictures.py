"""Where the report's pictures put things: speed-ups, trends, the frame by block, and the roofline."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tt_sceneseg.cost import timing
from tt_sceneseg.results.render import profile, wording

ACROSS, UP = (60, 620), (320, 10)  # the plot's edges in the report's SVG
NAMED = 4  # the blocks that take longest
LINE_HEIGHT = 14
TREND_RUNS = 90


def speedups(run: pd.DataFrame) -> dict[str, Any]:
    """Bars on a logarithmic scale, to the right of 1x for faster and to the left for slower."""
    rows = run[(run["variant"] != "stock") & (run["speedup"] > 0)]
    logs = np.log(rows["speedup"].to_numpy(float))
    low, high = logs.min(initial=0) - 0.05, logs.max(initial=0) + 0.05
    bars = [
        {"row": row, "left": 100 * (min(value, 0) - low) / (high - low), "width": 100 * abs(value) / (high - low)}
        for row, value in zip(rows.itertuples(), logs, strict=True)
    ]
    return {"speedups": bars, "one_x": 100 * -low / (high - low)}


def trends(history: pd.DataFrame, changes: pd.DataFrame) -> list[dict[str, Any]]:
    """A small chart for each case, with each variant's time over its own median. Those with a step come first."""
    starts = history.groupby("run_id", sort=False)["started_at"].first()[-TREND_RUNS:]
    place = {run_id: 24 + 212 * index / max(len(starts) - 1, 1) for index, run_id in enumerate(starts.index)}
    rows = history[history["run_id"].isin(starts.index) & (history["time"] > 0)]
    steps, charts = changes[changes["metric"] == "time"], []
    for (probe, case), group in rows.groupby(["probe", "case"], sort=False):
        source = group["time_source"].fillna("")
        if (group := group[source == source.iloc[-1]])["run_id"].nunique() < 2:
            continue
        offset = np.log(group["time"] / group.groupby("variant")["time"].transform("median"))
        reach = max(offset.abs().max(), 0.05)
        points = group.assign(x=group["run_id"].map(place), y=36 - 32 * offset / reach)
        marked = steps[(steps["probe"] == probe) & (steps["case"] == case) & steps["first_run"].isin(place)]
        lines = points.groupby("variant")
        charts.append(
            {
                "title": f"{probe} {case}",
                "reach": np.exp(reach),
                "dates": [f"{start:%Y-%m-%d}" for start in starts.iloc[[0, -1]]],
                "lines": {name: " ".join(f"{p.x:.1f},{p.y:.1f}" for p in line.itertuples()) for name, line in lines},
                "steps": [(place[step.first_run], step.direction) for step in marked.itertuples()],
            }
        )
    return sorted(charts, key=lambda chart: not chart["steps"])


def of_work(run: pd.DataFrame, programs: pd.DataFrame | None) -> dict[str, Any]:
    """Values for the report's template."""
    variants = run.set_index(run["probe"] + " " + run["case"] + " " + run["variant"])
    on_card = run["backend"].iloc[0] == "card"
    points = [variants.assign(measured=variants["time"] if on_card else np.nan, of_frame=False)]
    values: dict[str, Any] = {"by_block": []}
    if programs is not None:
        blocks = profile.totals(programs, "block")
        points.append(blocks.assign(of_frame=True))
        values = {
            "by_block": _bars(blocks),
            "block_table": profile.blocks_table(programs),
            "frame_summary": profile.summary(programs),
            "next_steps": profile.next_steps(programs),
        }
    columns = ["macs", "dram_bytes", "estimated_ns", "measured", "bound", "of_frame"]
    usable = [each.loc[((each["macs"] > 0) & (each["dram_bytes"] > 0)).fillna(False), columns] for each in points]
    grid = wording.text(run["grid"].iloc[0])
    if not (grid and any(map(len, usable))):
        return values | {"roofline": None}
    cores = math.prod(map(int, grid.split("x")))
    return values | {"roofline": _roofline(pd.concat([each for each in usable if len(each)]), cores, on_card)}


def _bars(blocks: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "name": row.Index,
            "bound": row.bound,
            "estimate": 100 * row.estimated_ns / blocks["estimated_ns"].max(),
            "floor": 100 * row.floor_ns / row.estimated_ns,
            "label": wording.duration(row.estimated_ns, "ns"),
        }
        for row in blocks.itertuples()
    ]


def _roofline(points: pd.DataFrame, cores: int, on_card: bool) -> dict[str, Any]:
    """Both axes are logarithmic, and end at whole powers of ten."""
    macs, time = points["macs"].astype(float), points["measured" if on_card else "estimated_ns"].astype(float)
    intensity, rate = macs / points["dram_bytes"].astype(float), 1e9 * macs / time
    bandwidth, peak = 1e9 * timing.DRAM_BYTES_PER_NS, 1e9 * timing.MACS_PER_CYCLE * timing.CLOCK_GHZ * cores
    xs = _decades(intensity.min(), max(3 * intensity.max(), peak / bandwidth))
    ys = _decades(min(bandwidth * 10.0 ** xs[0], rate.fillna(peak).min()), 1.5 * peak)

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = np.interp(np.log10(x), (xs[0], xs[-1]), ACROSS), np.interp(np.log10(y), (ys[0], ys[-1]), UP)
        return round(float(across), 1), round(float(up), 1)

    roofs = []
    for label, top in (("LoFi", peak), ("HiFi4", peak / 4)):
        corners = [
            place(10.0 ** xs[0], bandwidth * 10.0 ** xs[0]),
            place(top / bandwidth, top),
            place(10.0 ** xs[-1], top),
        ]
        roofs.append({"label": label, "y": corners[-1][1], "points": " ".join(f"{x},{y}" for x, y in corners)})
    dots: list[dict[str, Any]] = []
    placed = points.assign(x=intensity, y=rate).dropna(subset="y").sort_values("estimated_ns", ascending=False)
    for row in placed.itertuples():
        x, y = place(row.x, row.y)
        dots.append({"name": row.Index, "x": x, "y": y, "bound": row.bound, "of_frame": row.of_frame})
    # Dots crowd, so names hang below them on lines. The leftmost hangs lowest, so that no line crosses a name.
    named = sorted([dot for dot in dots if dot["of_frame"]][:NAMED], key=lambda dot: -dot["x"])
    top = max((dot["y"] for dot in named), default=0) + 2 * LINE_HEIGHT
    return {
        "caption": f"At the {'measured' if on_card else 'estimated'} time. Dots are the frame's blocks, and rings"
        " this run's variants; blue is bound by compute, amber by DRAM, purple by launches."
        " The lines are DRAM's peak and the matrix units'.",
        "x_ticks": [{"at": place(10.0**x, 1)[0], "label": f"{10.0**x:,g}"} for x in xs],
        "y_ticks": [{"at": place(1, 10.0**y)[1], "label": _power(y)} for y in ys],
        "roofs": roofs,
        "dots": dots,
        "labels": [dot | {"below": top + LINE_HEIGHT * index} for index, dot in enumerate(named)],
    }


def _decades(low: float, high: float) -> range:
    return range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)


def _power(exponent: int) -> str:
    return f"{10 ** (exponent % 3)} {' kMGTP'[exponent // 3]}"
