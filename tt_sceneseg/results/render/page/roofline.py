"""The roofline: multiply-adds a second, against multiply-adds for each byte of DRAM traffic.

Both axes are logarithmic, and end at whole powers of ten. Places are those of the SVG in `templates/roofline.html`.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from tt_sceneseg.cost import timing
from tt_sceneseg.results.render import profile, run_wording, wording

LEFT, RIGHT, BOTTOM, TOP = 60, 620, 320, 10  # the edges of the plot
ROOM_TO_THE_RIGHT = 3  # the axis goes on to at least this many times the rightmost dot
ROOM_ABOVE = 1.5  # and to this many times the highest roof
PASSES = {"LoFi": 1, "HiFi4": 4}  # of the matrix unit, for each fidelity that gets a roof
NAMED_BLOCKS = 4  # those that take longest
LINE_HEIGHT = 14
NS_A_SECOND = 1e9
COLUMNS = ["macs", "dram_bytes", "estimated_ns", "measured", "bound", "is_block"]


class Tick(NamedTuple):
    place: float
    label: str


class Roof(NamedTuple):
    fidelity: str
    y: float  # of its level part
    points: str


class Dot(NamedTuple):
    name: str
    x: float
    y: float
    bound: str
    is_block: bool  # of the frame's profile; otherwise it is a variant of the run


class Label(NamedTuple):
    dot: Dot
    y: float


class Chart(NamedTuple):
    is_measured: bool  # otherwise the dots stand at their estimated times
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    roofs: list[Roof]
    dots: list[Dot]
    labels: list[Label]


class Axis(NamedTuple):
    """The powers of ten that an axis covers, and the places of its two ends."""

    exponents: range
    start: float
    end: float

    @staticmethod
    def covering(low: float, high: float, start: float, end: float) -> "Axis":
        return Axis(range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1), start, end)

    @property
    def low(self) -> float:
        return 10.0 ** self.exponents[0]

    @property
    def high(self) -> float:
        return 10.0 ** self.exponents[-1]

    def place(self, value: float) -> float:
        ends = (self.exponents[0], self.exponents[-1])
        return round(float(np.interp(math.log10(value), ends, (self.start, self.end))), 1)


def chart(run: pd.DataFrame, programs: pd.DataFrame | None) -> Chart | None:
    """Draw a run's variants and the blocks of its profile, or give None if no work was counted."""
    grids = run["grid"].dropna()
    work = _counted_work(run, programs)
    if grids.empty or work is None:
        return None
    cores = math.prod(int(side) for side in grids.iloc[0].split("x"))
    peak = NS_A_SECOND * timing.MACS_PER_CYCLE * timing.CLOCK_GHZ * cores
    bandwidth = NS_A_SECOND * timing.DRAM_BYTES_PER_NS

    on_card = run_wording.backend(run) == "card"
    macs = work["macs"].astype(float)
    intensity = macs / work["dram_bytes"].astype(float)
    rate = NS_A_SECOND * macs / work["measured" if on_card else "estimated_ns"].astype(float)

    rightmost = max(ROOM_TO_THE_RIGHT * intensity.max(), peak / bandwidth)
    across = Axis.covering(intensity.min(), rightmost, LEFT, RIGHT)
    lowest = min(bandwidth * across.low, rate.fillna(peak).min())
    up = Axis.covering(lowest, ROOM_ABOVE * peak, BOTTOM, TOP)

    placed = work.assign(intensity=intensity, rate=rate).dropna(subset="rate")
    dots = [
        Dot(row.Index, across.place(row.intensity), up.place(row.rate), row.bound, row.is_block)
        for row in placed.sort_values("estimated_ns", ascending=False).itertuples()
    ]
    return Chart(
        is_measured=on_card,
        x_ticks=[Tick(across.place(10.0**power), f"{10.0**power:,g}") for power in across.exponents],
        y_ticks=[Tick(up.place(10.0**power), _with_prefix(power)) for power in up.exponents],
        roofs=[_roof(fidelity, peak / passes, bandwidth, across, up) for fidelity, passes in PASSES.items()],
        dots=dots,
        labels=_labels(dots),
    )


def _counted_work(run: pd.DataFrame, programs: pd.DataFrame | None) -> pd.DataFrame | None:
    """Gather, by name, the variants and blocks that both multiply and use DRAM."""
    variants = run.assign(measured=run["time"], is_block=False)
    variants.index = [wording.name(row) for row in run.itertuples()]
    sources = [variants]
    if programs is not None:
        sources.append(profile.totals(programs, "block").assign(is_block=True))
    parts = []
    for rows in sources:
        has_both = ((rows["macs"] > 0) & (rows["dram_bytes"] > 0)).fillna(False)
        if has_both.any():
            parts.append(rows.loc[has_both, COLUMNS])
    return pd.concat(parts) if parts else None


def _roof(fidelity: str, peak: float, bandwidth: float, across: Axis, up: Axis) -> Roof:
    """Draw a line that rises at DRAM's bandwidth until it meets the matrix units' peak."""
    corners = [(across.low, bandwidth * across.low), (peak / bandwidth, peak), (across.high, peak)]
    points = " ".join(f"{across.place(intensity)},{up.place(rate)}" for intensity, rate in corners)
    return Roof(fidelity, up.place(peak), points)


def _labels(slowest_first: list[Dot]) -> list[Label]:
    """Name the blocks that take longest.

    Dots crowd, so the names hang below them on lines. The leftmost hangs lowest, so that no line crosses a name.
    """
    named = [dot for dot in slowest_first if dot.is_block][:NAMED_BLOCKS]
    highest = max((dot.y for dot in named), default=0) + 2 * LINE_HEIGHT
    right_to_left = sorted(named, key=lambda dot: dot.x, reverse=True)
    return [Label(dot, highest + LINE_HEIGHT * index) for index, dot in enumerate(right_to_left)]


def _with_prefix(power: int) -> str:
    """Write a power of ten as in `100 G`."""
    thousands, zeros = divmod(power, 3)
    return f"{10**zeros} {' kMGTP'[thousands]}"
