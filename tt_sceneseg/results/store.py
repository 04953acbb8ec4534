"""A results folder: one Parquet file for each run in `cases/` and `attempts/`, and each run's files in `runs/`."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from tt_sceneseg import files
from tt_sceneseg.errors import InputError
from tt_sceneseg.results import decisions
from tt_sceneseg.results.schema import INSTANT, SERIES, TABLES

SCHEMA_FILE = "0-schema.parquet"  # has no rows and sorts first: pandas takes a folder's columns from its first file
PARQUET = {"compression": "snappy", "write_page_checksum": True}
BATCH = 128  # files merged at a time, which bounds the memory spent on small arrays
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
Names = str | Sequence[str] | None


class DamagedFileWarning(UserWarning):
    """A results file could not be read, and was skipped."""


def create(root: Path) -> None:
    """Make the folder ready, or say why it cannot be written."""
    try:
        for table, schema in TABLES.items():
            known = schema
            with suppress(OSError, pa.ArrowException):  # keep the columns that a later release has put there
                known = pa.unify_schemas([schema, pq.read_schema(root / table / SCHEMA_FILE)])
            _write(root / table / SCHEMA_FILE, known.empty_table())
        (root / "runs").mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"results folder {root} cannot be written: {error.strerror or error}") from None


def save(root: Path, table: str, run_id: str, rows: Sequence[dict[str, Any]]) -> None:
    _write(root / table / f"{run_id}.parquet", pa.Table.from_pylist(list(rows), TABLES[table]))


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
    otherwise. A column that a file lacks is null. A damaged file is skipped, with a warning that names it.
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
    reader = _Reader(TABLES[table], tests, None if columns is None else list(dict.fromkeys([*keys, *columns])))
    frame = reader.read(sorted(each for each in (root / table).glob("*.parquet") if each.name[0] not in "._"))
    frame = decisions.apply(root, frame)
    frame = frame if include_excluded or not frame["excluded"].any() else frame[~frame["excluded"]]
    if not frame["started_at"].is_monotonic_increasing:
        frame = frame.sort_values("started_at", kind="stable")
    return frame.reset_index(drop=True)


def _instant(value: str | datetime) -> pa.Scalar:
    return pa.scalar(pd.to_datetime(value, utc=True), INSTANT)


class _Reader:
    def __init__(self, schema: pa.Schema, tests: list[pc.Expression], columns: list[str] | None) -> None:
        self._schema, self._columns = schema, columns
        self._known = pa.schema([schema.field(name) for name in columns or schema.names if name in schema.names])
        self._filter = None
        for test in tests:
            self._filter = test if self._filter is None else self._filter & test
        self._format = ds.ParquetFileFormat(page_checksum_verification=True, pre_buffer=False)

    def read(self, paths: list[Path]) -> pd.DataFrame:
        parts = [self._known.empty_table()]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            for start in range(0, len(paths), BATCH):
                batch = paths[start : start + BATCH]
                tables = [parts[0]]
                for path, result in zip(batch, pool.map(self._one, batch), strict=True):
                    if isinstance(result, str):
                        warnings.warn(f"skipped damaged file {path}: {result}", DamagedFileWarning, stacklevel=3)
                    else:
                        tables.append(result)
                parts.append(_concatenated(tables).combine_chunks())
        merged = _concatenated(parts)
        if missing := set(self._columns or ()) - set(merged.column_names):
            raise InputError(f"there is no column {', '.join(sorted(missing))}")
        return merged.to_pandas(types_mapper=NULLABLE.get)

    def _one(self, path: Path) -> pa.Table | str:
        try:
            data = pa.py_buffer(path.read_bytes())
            if self._filter is None:  # a scanner nearly doubles the cost of a small file
                table = pq.ParquetFile(data, page_checksum_verification=True).read(self._columns, use_threads=False)
                if table.schema.equals(self._known):
                    return table
            fragment = self._format.make_fragment(data)
            schema = stored = fragment.physical_schema
            if not stored.equals(self._schema):
                if "run_id" not in stored.names:
                    return "it has no run_id column"
                schema = pa.schema(
                    [*self._schema, *(field for field in stored if field.name not in self._schema.names)]
                )
            columns = self._columns and [name for name in self._columns if name in schema.names]
            return fragment.to_table(schema, columns=columns, filter=self._filter, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            return str(error).partition("\n")[0]


def _concatenated(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:  # files disagree on the type of a column that we do not know, so it becomes text
        kinds: dict[str, set[pa.DataType]] = {}
        for field in (field for table in tables for field in table.schema):
            kinds.setdefault(field.name, set()).add(field.type)

        def as_text(table: pa.Table) -> pa.Table:
            for index, name in enumerate(table.column_names):
                if len(kinds[name]) > 1:
                    values = [None if value is None else str(value) for value in table[name].to_pylist()]
                    table = table.set_column(index, name, pa.array(values, pa.string()))
            return table

        return pa.concat_tables(map(as_text, tables), promote_options="default")
