"""Time and memory to load and analyse three years of nights at 200 rows, and ten times that."""

import subprocess
import sys
import tempfile
from pathlib import Path

import common  # noqa: F401
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support.histories import history, noisy

from tt_sceneseg.results.store import schema, tables
from tt_sceneseg.results.store.rows import Setting

NIGHTS, ROWS = 1095, 200
ANALYSE = """
import resource, sys, time
from tt_sceneseg.results import changes, find_changes, load
start = time.perf_counter()
find_changes(load(sys.argv[1], columns=changes.NEEDED if sys.argv[2] == "needed" else None))
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, peak / 1e6)
"""


def write(root: Path, nights: int) -> None:
    """Every column is filled, with values about as long as a real run's."""
    rng = np.random.default_rng(0)
    made_up = pa.Table.from_pandas(history(noisy(rng, nights, ROWS)))
    filler = {
        pa.string(): [f"{row:040x}" for row in range(ROWS)],
        pa.float64(): rng.random(ROWS),
        pa.int64(): [1] * ROWS,
        pa.bool_(): [True] * ROWS,
        pa.list_(pa.float64()): rng.random((ROWS, 15)).tolist(),
    }
    same = pa.array(["0" * 40] * ROWS)
    columns = {field.name: pa.array(filler[field.type]) for field in schema.CASES if field.type in filler}
    columns |= dict.fromkeys(["git_commit", "kernel_hash", "sample", "sample_hash"], same)
    columns |= {name: same for name in Setting.model_fields if schema.CASES.field(name).type == pa.string()}
    tables.create(root)
    for night in range(nights):
        rows = made_up.slice(night * ROWS, ROWS)
        table = pa.table(columns | {name: rows[name] for name in rows.column_names}).select(schema.CASES.names)
        pq.write_table(table.cast(schema.CASES), root / "cases" / f"night{night:05d}.parquet", **tables.PARQUET)


seconds = {}
for nights in (NIGHTS, 10 * NIGHTS):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), nights)
        for columns in ("all", "needed"):
            output = subprocess.check_output([sys.executable, "-c", ANALYSE, folder, columns], text=True)
            took, gigabytes = map(float, output.split())
            ratio = took / seconds.setdefault(columns, took)
            print(
                f"{nights * ROWS:,} rows, {columns} columns: {took:.1f} s ({ratio:.1f}x), {gigabytes:.2f} GB",
                flush=True,
            )
