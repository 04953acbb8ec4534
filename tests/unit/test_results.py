"""Stored results. `data/v1` and `data/v2` were written by those format versions and must never be changed."""

import random
import shutil

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from filelock import FileLock
from support import DATA

from tt_sceneseg.results import load
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store import retention, schema, tables
from tt_sceneseg.results.store.reading import DamagedFileWarning

V1 = DATA / "v1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(V1, tmp_path / "data" / "results")


@pytest.mark.parametrize("table", schema.TABLES)
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_each_version_opens_whole_in_load_pandas_and_duckdb(tmp_path, version, table):
    folder = shutil.copytree(DATA / version, tmp_path / "results")
    stored = pa.concat_tables(pq.read_table(path) for path in sorted((folder / table).glob("*.parquet")))
    tables.create(folder)
    assert all(schema.TABLES[table].field(field.name).type == field.type for field in stored.schema)
    loaded = pa.Table.from_pandas(load(folder, table=table), stored.schema)
    assert len(stored) > 0 and loaded.to_pylist() == stored.to_pylist()
    assert len(pd.read_parquet(folder / table)) == len(stored)
    assert duckdb.execute(
        "select count(*) from read_parquet(?, union_by_name = true)", [f"{folder / table}/*.parquet"]
    ).fetchone() == (len(stored),)


def test_filters_and_types(folder):
    everything = load(folder)
    last = everything["started_at"].max()
    some = load(
        folder, probe="se", variant=["kernel", "exact"], since=last, columns=["time", "attempts", "check_trace"]
    )
    assert (
        0
        < len(some)
        == len(everything.query("probe == 'se' and variant in ['kernel', 'exact'] and started_at == @last"))
    )
    assert [str(some[name].dtype) for name in ("time", "attempts", "check_trace")] == ["float64", "Int64", "boolean"]
    assert load(folder, backend="card").empty and "status" not in some


def test_missing_and_unknown_columns_load_and_a_damaged_file_is_named(folder):
    rows, whole = len(load(folder)), max((folder / "cases").glob("2*.parquet"))
    table = pq.read_table(whole)
    for name, extra in (("a", 1.5), ("b", "warm")):
        pq.write_table(
            table.drop_columns(["pcc", "run_id"])
            .append_column("run_id", [[name] * len(table)])
            .append_column("heat", pa.array([extra] * len(table))),
            folder / "cases" / f"{name}.parquet",
        )
    (folder / "cases" / "cut.parquet").write_bytes(whole.read_bytes()[:-99])
    with pytest.warns(DamagedFileWarning, match="cut.parquet"):
        frame = load(folder)
    assert len(frame) == rows + 2 * len(table) and set(frame["heat"].dropna()) == {"1.5", "warm"}


@pytest.mark.parametrize(
    "stray",
    [
        lambda whole, path: shutil.copy(whole, path),
        lambda whole, path: shutil.copy(whole.parent.parent / "attempts" / whole.name, path),
        lambda whole, path: pq.write_table(pa.table({"run_id": ["x"], "loss": [0.1]}), path),
        lambda whole, path: pq.write_table(pa.table({"run_id": [[1]], "started_at": ["noon"]}), path),
        lambda whole, path: pq.write_table(pa.table({"price": [1]}), path),
        lambda whole, path: path.write_bytes(b""),
        lambda whole, path: path.mkdir(),
    ],
)
@pytest.mark.parametrize("name", ["1 copy.parquet", "zz.parquet"])
def test_a_stray_file_is_named_and_changes_nothing(folder, stray, name):
    before = load(folder)
    stray(max((folder / "cases").glob("2*.parquet")), folder / "cases" / name)
    with pytest.warns(DamagedFileWarning, match=name):
        pd.testing.assert_frame_equal(load(folder), before)
        assert "PASSED" in write_report(Review.of(folder), folder / "report.html").read_text()


@pytest.mark.filterwarnings("ignore")
def test_no_damage_to_a_footer_stops_the_report_of_another_run(folder):
    older, newer = sorted((folder / "cases").glob("2*.parquet"))
    sound, rng = older.read_bytes(), random.Random(0)
    for _ in range(20):
        damaged = bytearray(sound)
        damaged[-rng.randrange(1, int.from_bytes(sound[-8:-4], "little"))] ^= 1 << rng.randrange(8)
        older.write_bytes(damaged)
        assert Review.of(folder, newer.stem).verdict.startswith("PASSED")


def test_an_extra_column_keeps_its_first_type_so_that_pandas_can_read_the_folder(folder):
    tables.create(folder)
    names = [
        tables.extra_column(folder, *each).name for each in [("heat", 1.0), ("heat", "x"), ("Heat", 2.0), ("heat", 3.0)]
    ]
    assert names == ["heat", "heat_str", "Heat_float", "heat"]
    tables.create(folder)
    assert set(names) < set(pd.read_parquet(folder / "cases").columns)


def test_retention_takes_old_runs_files_and_nothing_else(folder):
    names = ["20200101T000000Z-aaaaaa", "20200101T000000Z-bbbbbb", "29990101T000000Z-cccccc", "2019-notes"]
    for name in names:
        (folder / "runs" / name / "worker-1").mkdir(parents=True)
        (folder / "runs" / name / "manifest.json").touch()
    before = load(folder)
    with FileLock(folder / "runs" / names[1] / ".lock"):
        retention.prune(folder, 30, but="")
    assert [(folder / "runs" / name / "worker-1").exists() for name in names] == [False, True, True, True]
    assert (folder / "runs" / names[0] / "manifest.json").exists() and load(folder).equals(before)
