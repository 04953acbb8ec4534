"""Read many Parquet files as one table, whatever else has found its way into their folder."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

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
    """Return the rows that pass every test, with these columns or with all.

    A run is taken from one file: that which bears its name, if there is one. If the tests ask only for certain `runs`,
    naming them saves reading the other files.
    """
    reader = _Reader(folder.name, columns)
    parts = [reader.empty]
    for tables in _each_run_once(reader.batches(_paths(folder, runs))):
        part = _concatenated([reader.empty, *tables])
        for test in tests:
            part = part.filter(test)
        parts.append(part.combine_chunks())
    merged = _concatenated(parts)
    if not columns:
        return merged
    missing = set(columns) - set(merged.column_names)
    if missing:
        raise InputError(f"there is no column {', '.join(sorted(missing))}")
    return merged.select(columns)


def _paths(folder: Path, runs: Sequence[str]) -> list[Path]:
    """Return the files to read. Hidden ones are left out, as pandas leaves them out."""
    paths = sorted(path for path in folder.glob("*.parquet") if not path.name.startswith((".", "_")))
    if runs and set(runs) <= {path.stem for path in paths}:
        return [path for path in paths if path.stem in runs or path.name == SCHEMA_FILE]
    return paths


class _Reader:
    """Reads files of one table, with our columns in our types."""

    def __init__(self, table: str, columns: list[str] | None) -> None:
        self._required = IDENTITY + REQUIRED[table]
        fields = list(TABLES[table])
        self._columns = None
        if columns:
            fields = [field for field in fields if field.name in columns or field.name in self._required]
            self._columns = list(dict.fromkeys([*(field.name for field in fields), *columns]))
        self._fields = {field.name: field for field in fields}
        self._schema = pa.schema(fields)
        self.empty = self._schema.empty_table()

    def batches(self, paths: list[Path]) -> Iterator[dict[Path, pa.Table]]:
        """Yield the usable files a batch at a time, and warn of the others."""
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            for start in range(0, len(paths), BATCH):
                batch = paths[start : start + BATCH]
                tables = {}
                for path, result in zip(batch, pool.map(self._table_or_problem, batch), strict=True):
                    if isinstance(result, str):
                        _warn(f"skipped damaged or foreign file {path}: {result}")
                    else:
                        tables[path] = result
                yield tables

    def _table_or_problem(self, path: Path) -> pa.Table | str:
        try:
            return self._table(path)
        except Exception as error:  # a damaged footer can raise nearly anything
            first_line = str(error).partition("\n")[0]
            return ascii(first_line)[1:-1]  # it may quote the damaged bytes

    def _table(self, path: Path) -> pa.Table:
        # The bytes are read at once, since a run may replace its file at any time.
        file = pq.ParquetFile(pa.py_buffer(path.read_bytes()), page_checksum_verification=True)
        table = file.read(self._columns, use_threads=False)
        if len(table) != file.metadata.num_rows:
            raise ValueError(f"it has {len(table)} rows, and its footer says {file.metadata.num_rows}")
        if not table.schema.equals(self._schema):
            table = table.cast(pa.schema([self._fields.get(field.name, field) for field in table.schema]))
        names = set(table.column_names)
        if len(names) < table.num_columns:
            raise ValueError("two of its columns have one name")
        for name in self._required:
            if name not in names or table[name].null_count:
                raise ValueError(f"it has rows without {name}")
        return table


def _each_run_once(batches: Iterator[dict[Path, pa.Table]]) -> Iterator[list[pa.Table]]:
    """Yield the batches' tables without the second copies of runs.

    A file that is not named after its run waits until the end, when it is known which runs have a file of their own.
    """
    homes: dict[str, Path] = {}  # the file that each run is taken from
    renamed: dict[Path, pa.Table] = {}
    for batch in batches:
        at_home = []
        for path, table in batch.items():
            if _run_ids(table) == [path.stem]:
                homes[path.stem] = path
                at_home.append(table)
            else:
                renamed[path] = table
        yield at_home

    for path, table in renamed.items():
        copies = [run_id for run_id in _run_ids(table) if run_id in homes]
        if copies:
            _warn(f"skipped the copy of run {copies[0]} in {path}: it is also in {homes[copies[0]].name}")
            table = table.filter(~pc.field("run_id").isin(copies))
        homes |= dict.fromkeys(_run_ids(table), path)
        yield [table]


def _run_ids(table: pa.Table) -> list[str]:
    return table["run_id"].unique().to_pylist()


def _warn(message: str) -> None:
    warnings.warn(message, DamagedFileWarning, stacklevel=4)


def _concatenated(tables: list[pa.Table]) -> pa.Table:
    """Join tables. If they disagree on the type of a column that we do not know, that column becomes text."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        disputed = _columns_of_several_types(tables)
        return pa.concat_tables([_as_text(table, disputed) for table in tables], promote_options="default")


def _columns_of_several_types(tables: list[pa.Table]) -> set[str]:
    types_by_name: dict[str, set[pa.DataType]] = defaultdict(set)
    for table in tables:
        for field in table.schema:
            types_by_name[field.name].add(field.type)
    return {name for name, types in types_by_name.items() if len(types) > 1}


def _as_text(table: pa.Table, names: set[str]) -> pa.Table:
    for index, name in enumerate(table.column_names):
        if name in names:
            texts = [None if value is None else str(value) for value in table[name].to_pylist()]
            table = table.set_column(index, name, pa.array(texts, pa.string()))
    return table


def file_named(root: Path, relative: Any) -> Path | None:
    """Resolve a stored path, or give None if it is null or leads out of the results folder.

    A results file may come from anywhere, so its paths are not trusted.
    """
    if not isinstance(relative, str):
        return None
    path = (root / relative).resolve()
    return path if path.is_relative_to(root.resolve()) else None
