"""The two bar charts by block: the frame's estimate from its profile, and the times that a run measured."""

from typing import NamedTuple

import pandas as pd

from tt_sceneseg.results.render import profile, wording


class Estimated(NamedTuple):
    """A block of the frame's profile."""

    name: str
    bound: str
    estimate: str
    width: float  # of the estimate's bar, in percent of the longest
    floor_width: float  # in percent of the estimate's bar


class Measured(NamedTuple):
    """A case that is shown as a block."""

    name: str
    variant: str
    time: str
    fraction: float  # of the time of all the blocks
    width: float  # of its bar, in percent of the longest


def estimated(programs: pd.DataFrame | None) -> list[Estimated]:
    """List the blocks of a profile, in the frame's order."""
    if programs is None:
        return []
    blocks = profile.totals(programs, "block")
    longest = blocks["estimated_ns"].max()
    return [
        Estimated(
            name=block.Index,
            bound=block.bound,
            estimate=wording.duration(block.estimated_ns, "ns"),
            width=round(100 * block.estimated_ns / longest, 1),
            floor_width=round(100 * block.floor_ns / block.estimated_ns, 1),
        )
        for block in blocks.itertuples()
    ]


def measured(run: pd.DataFrame) -> list[Measured]:
    """List the blocks that a device timed, with the slowest first. Each has the time of its first variant by name."""
    timed = run[run["shown_as"].isin(["block"]) & (run["time"] > 0) & (run["backend"] != "cpu")]
    blocks = timed.sort_values("variant").drop_duplicates(["probe", "case"])
    total = blocks["time"].sum()
    longest = blocks["time"].max()
    return [
        Measured(
            name=block.case,
            variant=block.variant,
            time=wording.duration(block.time, block.time_unit),
            fraction=block.time / total,
            width=round(100 * block.time / longest, 1),
        )
        for block in blocks.sort_values("time", ascending=False).itertuples()
    ]
