"""Time and memory to load and analyse three years of nights at 200 rows, and ten times that."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import print_heading, print_row
from support.histories import history, noisy, run_of

from tt_sceneseg.results.store import schema, tables
from tt_sceneseg.results.store.rows import Setting

ROWS = 200  # of one night
SAMPLES = 15
SOURCES_AND_INPUTS = ["git_commit", "git_branch", "kernel_hash", "sample_hash", "weights_hash", "channel_order"]

# This runs in a process of its own, so that the peak of its memory is that of the analysis alone.
ANALYSE = """
import sys
import time

from tt_sceneseg.results import find_changes, load
from tt_sceneseg.results.analysis.changes import NEEDED

folder, which_columns = sys.argv[1:]
start = time.process_time()
find_changes(load(folder, columns=NEEDED if which_columns == "needed" else None))
seconds = time.process_time() - start
peak_kb = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(seconds, peak_kb / 1e6)
"""


def filled_columns(rng: np.random.Generator) -> dict[str, pa.Array]:
    """Return one night's columns, with values about as long as a real run's."""
    by_type = {
        pa.string(): [f"{row:040x}" for row in range(ROWS)],
        pa.float64(): rng.random(ROWS),
        pa.int64(): [1] * ROWS,
        pa.bool_(): [True] * ROWS,
        schema.NUMBERS: rng.random((ROWS, SAMPLES)).tolist(),
    }
    columns = {field.name: pa.array(by_type[field.type]) for field in schema.CASES if field.type in by_type}
    same_in_every_row = [name for name in Setting.model_fields if schema.CASES.field(name).type == pa.string()]
    columns |= dict.fromkeys([*same_in_every_row, *SOURCES_AND_INPUTS], pa.array(["0" * 40] * ROWS))
    return columns | {"git_dirty": pa.array([False] * ROWS)}


def write(root: Path, nights: int) -> None:
    rng = np.random.default_rng(0)
    made_up = pa.Table.from_pandas(history(noisy(rng, nights, ROWS)))
    filled = filled_columns(rng)
    tables.create(root)
    for night in range(nights):
        rows = made_up.slice(night * ROWS, ROWS)
        table = pa.table(filled | {name: rows[name] for name in rows.column_names})
        table = table.select(schema.CASES.names).cast(schema.CASES)
        pq.write_table(table, root / "cases" / f"{run_of(night)}.parquet", **tables.PARQUET)


def cost(folder: str, which_columns: str) -> str:
    output = subprocess.check_output([sys.executable, "-c", ANALYSE, folder, which_columns], text=True)
    seconds, gigabytes = map(float, output.split())
    return f"{seconds:.1f} s, {gigabytes:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, nargs="+", default=[1095, 10950])
    print_heading(["nights", "processor time and memory for all columns", "for those that `changes` reads"])
    for nights in parser.parse_args().nights:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), nights)
            print_row(f"{nights:,}", cost(folder, "all"), cost(folder, "needed"))


if __name__ == "__main__":
    main()
