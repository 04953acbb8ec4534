"""A frame's profile, a row for each program: its file, its tables, and what it says to do next."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from tt_sceneseg.results.render import run_tables
from tt_sceneseg.results.render.wording import Table, amount, duration
from tt_sceneseg.results.store.rows import Measured
from tt_sceneseg.results.store.schema import PROFILE_FILE
from tt_sceneseg.system import files

SUMMED = ["macs", "useful_macs", "dram_bytes", "vector_cycles", "transfers", "floor_ns", "estimated_ns"]
ARITHMETIC_OPS = ("Conv2d", "Matmul", "Program")
OTHER_OPS = "data-moving and elementwise"
SUGGESTIONS = 5  # the length of the list of what to do next
MOSTLY_PADDING = 0.5  # below this fraction of useful multiply-adds, the padding is what to attack


def save(programs: pd.DataFrame, path: Path) -> None:
    """Write a profile as Parquet."""
    with files.replacing(path) as draft:
        programs.astype({"block_time_ns": float}).to_parquet(draft, index=False)


def of_run(folder: Path) -> pd.DataFrame | None:
    """Read the profile in a run's folder, or give None if it has none that can be read."""
    try:
        programs = pd.read_parquet(folder / PROFILE_FILE)
    except (OSError, ValueError, pa.ArrowException):
        return None
    return programs.reindex(columns=programs.columns.union(SUMMED, sort=False))  # an older one lacks some counts


def totals(programs: pd.DataFrame, by: str | pd.Series) -> pd.DataFrame:
    """Add up the work of each group of programs. A group's bound is that of the largest part of its estimate."""
    groups = programs.groupby(by, sort=False)
    bounds = {name: rows.groupby("bound")["estimated_ns"].sum().idxmax() for name, rows in groups}
    measured = groups["block_time_ns"].first().astype(float)  # each program holds the time of its whole block
    return groups[SUMMED].sum(min_count=1).assign(programs=groups.size(), bound=pd.Series(bounds), measured=measured)


def columns(programs: pd.DataFrame) -> dict[str, Any]:
    """Give the whole frame's work, floor and estimate as the columns of a result row."""
    (frame,) = totals(programs, pd.Series("frame", programs.index)).to_dict("records")
    return {str(name): value for name, value in frame.items() if name in Measured.model_fields}


def programs_table(programs: pd.DataFrame) -> Table:
    """Make a table with a line for each program."""
    named = programs.assign(op=_with_kernel_names(programs["op"], programs))
    lines = [[row.block, row.op, str(row.cores), *run_tables.work_cells(row)] for row in named.itertuples()]
    return ["block", "op", "cores", *run_tables.WORK_HEADINGS], lines


def blocks_table(programs: pd.DataFrame) -> Table:
    """Make a table with a line for each block, and with its time if a card measured it."""
    blocks = totals(programs, "block")
    is_timed = blocks["measured"].notna().any()
    headings = ["block", "programs", *run_tables.WORK_HEADINGS]
    if is_timed:
        headings += run_tables.MEASURED_HEADINGS
    lines = []
    for block in blocks.itertuples():
        cells = [block.Index, str(block.programs), *run_tables.work_cells(block)]
        if is_timed:
            cells += run_tables.measured_cells(block, block.measured)
        lines.append(cells)
    return headings, lines


def summary(programs: pd.DataFrame) -> str:
    """Give the whole frame's work, floor and estimate in two sentences."""
    total = programs[SUMMED].sum()
    work = (
        f"{len(programs)} programs, {amount(total['macs'])} multiply-adds,"
        f" and {amount(total['dram_bytes'], 'B')} of DRAM traffic."
    )
    times = f"Floor {duration(total['floor_ns'], 'ns')}; estimate {duration(total['estimated_ns'], 'ns')} on a p150"
    measured = totals(programs, "block")["measured"].sum(min_count=1)
    if pd.isna(measured):
        return f"{work} {times}, not a measurement."
    return f"{work} {times}; the blocks took {duration(measured, 'ns')} on this card."


def suggestions(programs: pd.DataFrame) -> list[str]:
    """Name the kinds of program that take longest by the estimate, each with what would help."""
    kinds = programs["op"].where(programs["op"].isin(ARITHMETIC_OPS), OTHER_OPS)
    groups = totals(programs, _parts(programs["block"]) + ": the " + _with_kernel_names(kinds, programs))
    frame_ns = programs["estimated_ns"].sum()
    return [
        f"{group.Index} programs ({group.programs}) take an estimated {duration(group.estimated_ns, 'ns')},"
        f" {group.estimated_ns / frame_ns:.0%} of the frame. {_advice(group)}"
        for group in groups.nlargest(SUGGESTIONS, "estimated_ns").itertuples()
    ]


def _with_kernel_names(labels: pd.Series, programs: pd.DataFrame) -> pd.Series:
    """Label each custom program with its kernel's name. An older profile has none."""
    return programs["kernel"].fillna(labels) if "kernel" in programs else labels


def _parts(blocks: pd.Series) -> pd.Series:
    """Name the part of the frame that each block belongs to.

    Blocks whose names differ only in a final number are one part, as in `layer0 to layer15`, if there are more of
    them than the list has lines. One change would serve them all. Any other block is a part of its own.
    """
    parts = blocks.copy()
    for _, numbered in blocks.groupby(blocks.str.replace(r"\d+$", "", regex=True)):
        if numbered.nunique() > SUGGESTIONS:
            parts.loc[numbered.index] = f"{numbered.iloc[0]} to {numbered.iloc[-1]}"
    return parts


def _advice(group: Any) -> str:
    """Say what would make a group of programs faster."""
    if group.bound == "vector":
        return f"The vector unit bounds them, with {amount(group.vector_cycles)} cycles: use a cheaper function."
    if not group.macs:
        moved = amount(group.dram_bytes, "B")
        return f"They multiply nothing, and move {moved} of DRAM: fuse them, or keep tensors in L1."
    useful = group.useful_macs / group.macs
    if 0 < useful < MOSTLY_PADDING:
        return f"Only {useful:.1%} of their multiply-adds are not padding: write a kernel for them."
    if group.bound == "compute":
        return "Compute bounds them: lower the fidelity, or multiply less."
    if group.bound == "dram":
        return "DRAM bounds them: narrow the types, or keep tensors in L1."
    if group.bound == "transfers":
        return "Transfers bound them: make fewer and larger ones, or give each core less to take in."
    return "Launches bound them: fuse them."
