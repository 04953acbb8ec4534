"""Stored results.

The folders in `data` were written by real runs of each format version, and must never be changed. The paths in their
column `reproduce` have been made relative.
"""

import random
import shutil

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import DATA
from support.stored_runs import store

from tt_sceneseg.results import find_changes, load
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store import schema, tables
from tt_sceneseg.results.store.reading import DamagedFileWarning
from tt_sceneseg.results.store.rows import VERSION

VERSIONS = [f"v{version}" for version in range(1, VERSION + 1)]
FOOTER_LENGTH = slice(-8, -4)  # where a Parquet file says how long its footer is


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "v1", tmp_path / "data" / "results")


def folder_of(versions, root):
    """Make the folder that these releases would have left, and in which this one has then started a run."""
    for version in versions:
        shutil.copytree(DATA / version, root, dirs_exist_ok=True)
    tables.create(root)
    return root


def run_files(folder, table="cases"):
    return sorted((folder / table).glob("2*.parquet"))


def as_stored(rows, stored):
    """Return a frame's rows of the run in this stored table, as plain values with the table's columns and types."""
    of_run = rows[rows["run_id"] == stored["run_id"][0].as_py()]
    return pa.Table.from_pandas(of_run, stored.schema).to_pylist()


@pytest.mark.parametrize("table", schema.TABLES)
@pytest.mark.parametrize("versions", [*([version] for version in VERSIONS), VERSIONS], ids="+".join)
def test_each_version_opens_whole_in_load_pandas_and_duckdb(tmp_path, versions, table):
    folder = folder_of(versions, tmp_path)
    by_load = load(folder, table=table)
    by_pandas = pd.read_parquet(folder / table)
    by_duckdb = duckdb.read_parquet(f"{folder / table}/*.parquet", union_by_name=True)

    runs = [pq.read_table(path) for path in run_files(folder, table)]
    assert len(by_load) == len(by_pandas) == len(by_duckdb) == sum(map(len, runs)) > 0
    assert list(by_pandas.columns) == by_duckdb.columns == schema.TABLES[table].names
    for stored in runs:
        assert all(schema.TABLES[table].field(field.name).type == field.type for field in stored.schema)
        assert as_stored(by_load, stored) == stored.to_pylist()
        assert as_stored(by_pandas, stored) == stored.to_pylist()


def test_the_newest_version_has_all_our_columns_so_a_new_column_needs_a_new_version():
    for table, columns in schema.TABLES.items():
        (path,) = run_files(DATA / VERSIONS[-1], table)
        assert pq.read_schema(path).names == columns.names


def test_only_a_probe_that_asked_for_weights_has_them_in_its_rows():
    rows = load(DATA / "v3").set_index("probe")[["weights_hash", "weights_source", "channel_order"]]
    assert rows.loc["se"].notna().all(axis=None)
    assert rows.loc["square"].isna().all(axis=None)


def test_a_real_history_of_version_2_carries_on_in_version_3():
    """In version 3 the probe `square` has no weights and `se` has no times. The two runs had different stand-ins."""
    older = load(DATA / "v2")
    newer = load(DATA / "v3")
    older.loc[older["probe"] == "se", "weights_hash"] = newer["weights_hash"].dropna().iloc[0]
    assert older["time"].notna().all()
    assert newer.query("probe == 'se'")["time"].isna().all()

    changes = find_changes(pd.concat([older, newer]))
    assert changes.attrs["series"] == len(older)
    assert not changes["metric"].isin(["status", "checks", "time"]).any()


@pytest.mark.parametrize("columns", [None, ["shown_as"]])
@pytest.mark.parametrize(("version", "wanted"), [(1, ["block", "mask"]), (2, ["block", "mask"]), (3, ["", ""])])
def test_older_rows_are_shown_as_their_own_report_showed_them(tmp_path, version, wanted, columns):
    rows = [
        {"probe": "blocks"},
        {"probe": "network", "picture": "mask.jpg"},
        {"probe": "wrong", "picture": "error.png", "status": "failed"},
        {"probe": "plain"},
        {"probe": "of_a_newer_commit", "shown_as": "block"},
    ]
    store(tmp_path, rows, schema_version=version)
    assert list(load(tmp_path, columns=columns)["shown_as"].fillna("")) == [*wanted, "", "", "block"]


def test_filters_and_types(folder):
    everything = load(folder)
    last = everything["started_at"].max()
    columns = ["time", "attempts", "check_trace"]
    some = load(folder, probe="se", variant=["kernel", "exact"], since=last, columns=columns)
    wanted = everything.query("probe == 'se' and variant in ['kernel', 'exact'] and started_at == @last")
    assert len(some) == len(wanted) > 0
    assert [str(some[name].dtype) for name in columns] == ["float64", "Int64", "boolean"]
    assert "status" not in some
    assert load(folder, backend="card").empty


def test_missing_and_unknown_columns_load_and_a_damaged_file_is_named(folder):
    row_count = len(load(folder))
    whole = run_files(folder)[-1]
    table = pq.read_table(whole).drop_columns(["pcc", "run_id"])
    for run_id, heat in (("a", 1.5), ("b", "warm")):
        of_run = table.append_column("run_id", [[run_id] * len(table)])
        with_heat = of_run.append_column("heat", [[heat] * len(table)])
        pq.write_table(with_heat, folder / "cases" / f"{run_id}.parquet")
    (folder / "cases" / "cut.parquet").write_bytes(whole.read_bytes()[:-99])

    with pytest.warns(DamagedFileWarning, match="cut.parquet"):
        frame = load(folder)
    assert len(frame) == row_count + 2 * len(table)
    assert set(frame["heat"].dropna()) == {"1.5", "warm"}


@pytest.mark.parametrize(
    "write_stray",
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
def test_a_stray_file_is_named_and_changes_nothing(folder, write_stray, name):
    before = load(folder)
    write_stray(run_files(folder)[-1], folder / "cases" / name)
    with pytest.warns(DamagedFileWarning, match=name):
        pd.testing.assert_frame_equal(load(folder), before)
        assert "PASSED" in write_report(Review.of(folder), folder / "report.html").read_text()


@pytest.mark.filterwarnings("ignore")
def test_no_damage_to_a_footer_stops_the_report_of_another_run(folder):
    older, newer = run_files(folder)
    sound = older.read_bytes()
    footer_bytes = int.from_bytes(sound[FOOTER_LENGTH], "little")
    rng = random.Random(0)
    for _ in range(20):
        damaged = bytearray(sound)
        damaged[-rng.randrange(1, footer_bytes)] ^= 1 << rng.randrange(8)
        older.write_bytes(damaged)
        assert Review.of(folder, newer.stem).verdict.startswith("PASSED")


def test_an_extra_column_keeps_its_first_type_so_that_pandas_can_read_the_folder(folder):
    tables.create(folder)
    extras = [("heat", 1.0), ("heat", "x"), ("Heat", 2.0), ("heat", 3.0)]
    names = [tables.extra_column(folder, name, value).name for name, value in extras]
    assert names == ["heat", "heat_str", "Heat_float", "heat"]
    tables.create(folder)
    assert set(names) < set(pd.read_parquet(folder / "cases").columns)
