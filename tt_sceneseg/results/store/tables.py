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

from tt_sceneseg.results.store import decisions, migration, reading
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
    """Return our columns, followed by those that probes or a later release have put into this folder."""
    own = TABLES[table]
    others = []
    with suppress(OSError, ValueError, pa.ArrowException):
        others = [field for field in pq.read_schema(root / table / SCHEMA_FILE) if field.name not in own.names]
    return pa.schema([*own, *others])


def extra_column(root: Path, name: str, value: Extra | datetime) -> pa.Field:
    """Return the column for a probe's own value, and add it to the folder's schema file so that pandas sees it.

    A name keeps the type that it first had in the folder. A value of another type gets that type's name appended.
    """
    column = pa.field(name, EXTRA_TYPES[type(value)])
    with FileLock(root / ".lock"):
        schema = _folder_schema(root, "cases")
        taken = {field.name.lower(): field for field in schema}  # DuckDB does not tell capitals apart
        while column.name.lower() in taken:
            if taken[column.name.lower()].equals(column):
                return column
            column = column.with_name(f"{column.name}_{type(value).__name__}")
        _write(root / "cases" / SCHEMA_FILE, schema.append(column).empty_table())
    return column


def save(
    root: Path, table: str, run_id: str, rows: Sequence[Mapping[str, Any]], extras: Sequence[pa.Field] = ()
) -> None:
    """Replace a run's file in one table. `extras` are the columns that `extra_column` gave for these rows."""
    schema = pa.schema([*TABLES[table], *extras])
    _write(root / table / f"{run_id}.parquet", pa.Table.from_pylist(list(rows), schema))


def rows_of(root: Path, table: str, run_id: str) -> list[dict[str, Any]]:
    """Return one run's rows as plain values, with None for a null."""
    return _read(root / table, [pc.field("run_id") == run_id], None, [run_id]).to_pylist()


def _write(path: Path, table: pa.Table) -> None:
    with files.replacing(path) as draft:
        pq.write_table(table, draft, **PARQUET)


def _read(folder: Path, tests: list[pc.Expression], columns: list[str] | None, runs: Sequence[str]) -> pa.Table:
    """Read a table's folder, with the older rows migrated."""
    if folder.name != "cases" or (columns and "shown_as" not in columns):
        return reading.read(folder, tests, columns, runs)
    if not columns:
        return migration.with_shown_as(reading.read(folder, tests, None, runs))
    with_sources = list(dict.fromkeys([*columns, *migration.SHOWN_AS_SOURCES]))
    return migration.with_shown_as(reading.read(folder, tests, with_sources, runs)).select(columns)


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
    """Return the rows of a results folder, oldest first, with the columns `accepted` and `excluded` added.

    Each filter takes one value or several. `since` is inclusive, `until` is not, and both are UTC unless they say
    otherwise. A column that a file lacks is null. A damaged or foreign file, or a second copy of a run, is
    skipped, with a warning that names it.
    """
    if table not in TABLES:
        raise InputError(f"there is no table {table!r}, only {' and '.join(TABLES)}")
    root = _root_of(path, table)

    filters = {"backend": backend, "probe": probe, "case": case, "variant": variant, "run_id": run_id}
    tests = [pc.field(column).isin(_listed(names)) for column, names in filters.items() if names is not None]
    if since:
        tests.append(pc.field("started_at") >= _instant(since))
    if until:
        tests.append(pc.field("started_at") < _instant(until))

    rows = _read(root / table, tests, _with_keys(columns, table), _listed(run_id))
    frame = decisions.apply(root, rows.to_pandas(types_mapper=NULLABLE.get))
    if frame["excluded"].any() and not include_excluded:
        frame = frame[~frame["excluded"]]
    if not frame["started_at"].is_monotonic_increasing:  # sorting copies everything, and is seldom needed
        frame = frame.sort_values("started_at", kind="stable")
    return frame.reset_index(drop=True)


def _root_of(path: str | Path, table: str) -> Path:
    """Return the results folder, given that or the table's own folder inside it."""
    root = Path(path).expanduser().absolute()
    if root.name == table and not (root / table).is_dir():
        root = root.parent
    if not (root / table).is_dir():
        raise InputError(f"{root} holds no results: it has no folder `{table}`")
    return root


def _with_keys(columns: Sequence[str] | None, table: str) -> list[str] | None:
    """Return these columns after those that name a row, which the decisions need. None stands for all."""
    if columns is None:
        return None
    keys = [name for name in ("run_id", "started_at", *SERIES) if name in TABLES[table].names]
    return list(dict.fromkeys([*keys, *columns]))


def _listed(names: Names) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def _instant(value: str | datetime) -> pa.Scalar:
    return pa.scalar(pd.to_datetime(value, utc=True), INSTANT)
