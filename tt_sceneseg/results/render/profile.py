"""A frame's profile, a row for each program: its file, its tables, and what it says to do next."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from tt_sceneseg.results.render import wording
from tt_sceneseg.results.render.wording import Table, amount, duration
from tt_sceneseg.results.store.schema import PROFILE_FILE
from tt_sceneseg.system import files

SUMMED = ["programs", "macs", "useful_macs", "dram_bytes", "floor_ns", "estimated_ns"]
ARITHMETIC = ("Conv2d", "Matmul", "Program")
NEXT = 5


def save(programs: pd.DataFrame, path: Path) -> None:
    with files.replacing(path) as draft:
        programs.astype({"block_time_ns": float}).to_parquet(draft, index=False)


def of_run(folder: Path) -> pd.DataFrame | None:
    try:
        return pd.read_parquet(folder / PROFILE_FILE)
    except (OSError, ValueError, pa.ArrowException):
        return None


def totals(programs: pd.DataFrame, by: str | pd.Series) -> pd.DataFrame:
    """Each group's bound is that of the largest part of its floor."""
    groups = programs.assign(programs=1).groupby(by, sort=False)
    bounds = {name: rows.groupby("bound")["floor_ns"].sum().idxmax() for name, rows in groups}
    return groups[SUMMED].sum().assign(bound=pd.Series(bounds), measured=groups["block_time_ns"].first().astype(float))


def programs_table(programs: pd.DataFrame) -> Table:
    rows = programs.assign(programs=1).itertuples()
    return ["block", "op", "cores", *wording.WORK_HEADINGS[1:]], [
        [row.block, row.op, str(row.cores), *wording.work_cells(row)[1:]] for row in rows
    ]


def blocks_table(programs: pd.DataFrame) -> Table:
    blocks = totals(programs, "block")
    timed = blocks["measured"].notna().any()
    return ["block", *wording.WORK_HEADINGS, *(wording.AGAINST_HEADINGS if timed else [])], [
        [row.Index, *wording.work_cells(row), *(wording.against_cells(row, row.measured) if timed else [])]
        for row in blocks.itertuples()
    ]


def summary(programs: pd.DataFrame) -> str:
    total, measured = programs[SUMMED[1:]].sum(), totals(programs, "block")["measured"].sum(min_count=1)
    return (
        f"{len(programs)} programs, {amount(total['macs'])} multiply-adds of which {amount(total['useful_macs'])} are"
        f" useful, and {amount(total['dram_bytes'], 'B')} of DRAM traffic. Floor {duration(total['floor_ns'], 'ns')};"
        f" estimate {duration(total['estimated_ns'], 'ns')} on a p150"
        + (
            ", not a measurement."
            if pd.isna(measured)
            else f"; the blocks took {duration(measured, 'ns')} on this card."
        )
    )


def next_steps(programs: pd.DataFrame) -> list[str]:
    """The ops that take longest. Those of all the encoder's blocks count together, since one change would serve all."""
    part = programs["block"].str.replace(r"^mbconv\d+$", "the encoder's blocks", regex=True)
    movers = part + ": the " + programs["op"].where(programs["op"].isin(ARITHMETIC), "data-moving and elementwise")
    groups, whole = totals(programs, movers).nlargest(NEXT, "estimated_ns"), programs["estimated_ns"].sum()
    return [
        f"{row.Index} programs ({row.programs}) take an estimated {duration(row.estimated_ns, 'ns')},"
        f" {row.estimated_ns / whole:.0%} of the frame. {_advice(row)}"
        for row in groups.itertuples()
    ]


def _advice(row: pd.Series) -> str:
    if not row.macs:
        return (
            f"They multiply nothing, and move {amount(row.dram_bytes, 'B')} of DRAM: fuse them, or keep tensors in L1."
        )
    if row.useful_macs and row.macs > 2 * row.useful_macs:
        return f"Only {row.useful_macs / row.macs:.1%} of their multiply-adds are not padding: write a kernel for them."
    return {
        "compute": f"Compute bounds them at {duration(row.floor_ns, 'ns')}: lower the fidelity, or multiply less.",
        "dram": f"DRAM bounds them at {duration(row.floor_ns, 'ns')}: narrow the types, or keep tensors in L1.",
        "launch": "Launches bound them: fuse them.",
    }[row.bound]
