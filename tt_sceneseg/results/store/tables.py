"""A results folder: one Parquet file for each run in `cases/` and `attempts/`, and each run's files in `runs/`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from tt_sceneseg.results.store import decisions, reading
from tt_sceneseg.results.store.rows import Extra
from tt_sceneseg.results.store.schema import INSTANT, NUMBERS, SCHEMA_FILE, SERIES, TABLES
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

PARQUET = {"compression": "snappy", "write_page_checksum": True}
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
EXTRA_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    datetime: INSTANT,
    float: pa.float64(),
    str: pa.string(),
    list: NUMBERS,
}
Names = str | Sequence[str] | None


def create(root: Path) -> None:
    """Make the folder ready, or say why it cannot be written."""
    try:
        (root / "runs").mkdir(parents=True, exist_ok=True)
        with FileLock(root / ".lock"):
            for table in TABLES:
                _write(root / table / SCHEMA_FILE, _folder_schema(root, table).empty_table())
    except OSError as error:
        raise InputError(f"results folder {root} cannot be written: {error.strerror or error}") from None


def _folder_schema(root: Path, table: str) -> pa.Schema:
    """Ours, and the columns that probes or a later release have put there."""
    ours, others = TABLES[table], []
    with suppress(OSError, ValueError, pa.ArrowException):
        others = [field for field in pq.read_schema(root / table / SCHEMA_FILE) if field.name not in ours.names]
    return pa.schema([*ours, *others])


def extra_column(root: Path, name: str, value: Extra | datetime) -> pa.Field:
    """Where a probe's own value goes, now known to pandas. A name keeps the type that it first had in the folder."""
    kind = EXTRA_TYPES[type(value)]
    with FileLock(root / ".lock"):
        schema = _folder_schema(root, "cases")
        taken = {field.name.lower(): field for field in schema}  # DuckDB does not tell capitals apart
        while name.lower() in taken and (taken[name.lower()].name, taken[name.lower()].type) != (name, kind):
            name += f"_{type(value).__name__}"
        if name.lower() not in taken:
            _write(root / "cases" / SCHEMA_FILE, schema.append(pa.field(name, kind)).empty_table())
    return pa.field(name, kind)


def save(
    root: Path, table: str, run_id: str, rows: Sequence[Mapping[str, Any]], extras: Sequence[pa.Field] = ()
) -> None:
    _write(root / table / f"{run_id}.parquet", pa.Table.from_pylist(list(rows), pa.schema([*TABLES[table], *extras])))


def rows_of(root: Path, table: str, run_id: str) -> list[dict[str, Any]]:
    return reading.read(root / table, [pc.field("run_id") == run_id], None, [run_id]).to_pylist()


def _write(path: Path, table: pa.Table) -> None:
    with files.replacing(path) as draft:
        pq.write_table(table, draft, **PARQUET)


def load(
    path: str | Path,
    *,
    backend: Names = None,
    probe: Names = None,
    case: Names = None,
    variant: Names = None,
    run_id: Names = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    columns: Sequence[str] | None = None,
    table: str = "cases",
    include_excluded: bool = False,
) -> pd.DataFrame:
    """The rows of a results folder, oldest first, with the columns `accepted` and `excluded` added.

    Each filter takes one value or several. `since` is inclusive, `until` is not, and both are UTC unless they say
    otherwise. A column that a file lacks is null. A damaged or foreign file, or a second copy of a run, is
    skipped, with a warning that names it.
    """
    if table not in TABLES:
        raise InputError(f"there is no table {table!r}, only {' and '.join(TABLES)}")
    root = Path(path).expanduser().absolute()
    if root.name == table and not (root / table).is_dir():
        root = root.parent
    if not (root / table).is_dir():
        raise InputError(f"{root} holds no results: it has no folder `{table}`")
    wanted = {"backend": backend, "probe": probe, "case": case, "variant": variant, "run_id": run_id}
    tests = [pc.field(name).isin([x] if isinstance(x, str) else list(x)) for name, x in wanted.items() if x is not None]
    tests += [pc.field("started_at") >= _instant(since)] if since else []
    tests += [pc.field("started_at") < _instant(until)] if until else []
    keys = [name for name in ("run_id", "started_at", *SERIES) if name in TABLES[table].names]
    read = None if columns is None else list(dict.fromkeys([*keys, *columns]))
    rows = reading.read(root / table, tests, read, [run_id] if isinstance(run_id, str) else run_id or ())
    frame = decisions.apply(root, rows.to_pandas(types_mapper=NULLABLE.get))
    frame = frame if include_excluded or not frame["excluded"].any() else frame[~frame["excluded"]]
    if not frame["started_at"].is_monotonic_increasing:
        frame = frame.sort_values("started_at", kind="stable")
    return frame.reset_index(drop=True)


def _instant(value: str | datetime) -> pa.Scalar:
    return pa.scalar(pd.to_datetime(value, utc=True), INSTANT)
