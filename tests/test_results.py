"""Stored results. `data/v1` was written by format version 1 and must never be changed."""

import re
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tasks.results import _markdown
from tt_sceneseg.results import load, schema, store
from tt_sceneseg.results.report import write_report
from tt_sceneseg.results.review import Review

V1 = Path(__file__).parent / "data" / "v1"
DOCS = Path(__file__).parent.parent / "docs"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(V1, tmp_path / "data" / "results")


@pytest.mark.parametrize("table", schema.TABLES)
def test_version_1_opens_whole_in_load_pandas_and_duckdb(folder, table):
    stored = pa.concat_tables(pq.read_table(path) for path in sorted((V1 / table).glob("*.parquet")))
    store.create(folder)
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
            table.drop_columns("pcc").append_column("heat", pa.array([extra] * len(table))),
            folder / "cases" / f"{name}.parquet",
        )
    (folder / "cases" / "cut.parquet").write_bytes(whole.read_bytes()[:-99])
    with pytest.warns(store.DamagedFileWarning, match="cut.parquet"):
        frame = load(folder)
    assert len(frame) == rows + 2 * len(table) and set(frame["heat"].dropna()) == {"1.5", "warm"}


def test_the_report_is_self_contained_and_keeps_names_as_text(folder):
    rows = pq.read_table(max((folder / "cases").glob("2*.parquet"))).to_pylist()
    rows[0] |= {"case": "<script>x</script>", "status": "failed", "picture": "../../../secret.png"}
    (folder.parent.parent.parent / "secret.png").write_bytes(b"secret")
    store.save(folder, "cases", rows[0]["run_id"], rows)
    page = write_report(Review.of(folder), folder / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;x" in page and "c2VjcmV0" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    order = [
        page.index(text)
        for text in ("<h1>FAILED", "STAND-IN", "<h2>Changes", "<h2>Failures", "<h2>Speed-up", "<polyline")
    ]
    assert order == sorted(order)


def test_names_stay_text_in_artifacts():
    assert not set("<>[]*\n") & set(_markdown((["case"], [["<b>[x](y)\n*|"]])).splitlines()[-1])


def test_the_pandas_recipes_run(folder, monkeypatch):
    monkeypatch.chdir(folder.parent.parent)
    set_up, *recipes = re.findall(r"```python\n(.*?)```", (DOCS / "pandas.md").read_text(), re.DOTALL)
    assert len(recipes) == 5
    for recipe in recipes:
        exec(set_up + recipe, names := {})
        assert len(names["answer"]) > 0, recipe


def test_the_docs_name_every_column():
    text = (DOCS / "results.md").read_text() + re.sub(r"\| `(\w+)`", r"`check_\1`", (DOCS / "checks.md").read_text())
    assert [name for table in schema.TABLES.values() for name in table.names if f"`{name}`" not in text] == []
