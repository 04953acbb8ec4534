"""Many Parquet files as one table, whatever else has found its way into their folder."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tt_sceneseg.results.store.schema import REQUIRED, SCHEMA_FILE, TABLES
from tt_sceneseg.system.errors import InputError

BATCH = 128  # files merged at a time, which bounds the memory spent on small arrays
IDENTITY = ["run_id", "started_at", "backend", "probe", "case"]


class DamagedFileWarning(UserWarning):
    """A results file could not be used, and was skipped."""


def read(folder: Path, tests: list[pc.Expression], columns: list[str] | None, runs: Sequence[str] = ()) -> pa.Table:
    """The rows that pass every test. A run is taken from one file: that which bears its name, if there is one."""
    schema, required = TABLES[folder.name], IDENTITY + REQUIRED[folder.name]
    empty = pa.schema([field for field in schema if not columns or field.name in columns + required]).empty_table()
    wanted = columns and list(dict.fromkeys([*empty.column_names, *columns]))
    paths = sorted(each for each in folder.glob("*.parquet") if each.name[0] not in "._")
    if runs and set(runs) <= {path.stem for path in paths}:
        paths = [path for path in paths if path.stem in runs or path.name == SCHEMA_FILE]
    parts, renamed, homes = [empty], [], {}

    def keep(tables: list[pa.Table]) -> None:
        merged = _concatenated([empty, *tables])
        for test in tests:
            merged = merged.filter(test)
        parts.append(merged.combine_chunks())

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for batch in (paths[start : start + BATCH] for start in range(0, len(paths), BATCH)):
            tables = []
            for path, table in zip(batch, pool.map(partial(_one, empty.schema, required, wanted), batch), strict=True):
                if isinstance(table, str):
                    _warn(f"skipped damaged or foreign file {path}: {table}")
                elif table["run_id"].unique().to_pylist() == [path.stem]:
                    homes[path.stem] = path
                    tables.append(table)
                else:
                    renamed.append((path, table))
            keep(tables)
    for path, table in renamed:
        copies = [run for run in table["run_id"].unique().to_pylist() if homes.setdefault(run, path) != path]
        if copies:
            _warn(f"skipped the copy of run {copies[0]} in {path}: it is also in {homes[copies[0]].name}")
        keep([table.filter(~pc.field("run_id").isin(copies)) if copies else table])
    merged = _concatenated(parts)
    if missing := set(columns or ()) - set(merged.column_names):
        raise InputError(f"there is no column {', '.join(sorted(missing))}")
    return merged.select(columns) if columns else merged


def _warn(message: str) -> None:
    warnings.warn(message, DamagedFileWarning, stacklevel=4)


def _one(known: pa.Schema, required: list[str], columns: list[str] | None, path: Path) -> pa.Table | str:
    """The file with our columns in our types, or what is wrong with it."""
    try:
        file = pq.ParquetFile(pa.py_buffer(path.read_bytes()), page_checksum_verification=True)
        table = file.read(columns, use_threads=False)
        if len(table) != file.metadata.num_rows:
            return f"it has {len(table)} rows, and its footer says {file.metadata.num_rows}"
        if not table.schema.equals(known):
            ours = {field.name: field for field in known}
            table = table.cast(pa.schema([ours.get(field.name, field) for field in table.schema]))
            if len(set(table.column_names)) < table.num_columns:
                return "two of its columns have one name"
        lacking = [name for name in required if name not in table.column_names or table[name].null_count]
        return f"it has rows without {lacking[0]}" if lacking else table
    except Exception as error:  # a damaged footer can raise nearly anything
        return ascii(str(error).partition("\n")[0])[1:-1]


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
