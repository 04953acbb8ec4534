"""The HTML report, and the Markdown of the artifacts."""

import re
import shutil

import pyarrow.parquet as pq
import pytest
from support import DATA

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import markdown
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store import tables


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "v1", tmp_path / "data" / "results")


def test_the_report_is_self_contained_and_keeps_names_as_text(folder):
    rows = pq.read_table(max((folder / "cases").glob("2*.parquet"))).to_pylist()
    rows[0] |= {"case": "<script>x</script>", "status": "failed", "picture": "../../../secret.png"}
    (folder.parent.parent.parent / "secret.png").write_bytes(b"secret")
    tables.save(folder, "cases", rows[0]["run_id"], rows)
    page = write_report(Review.of(folder), folder / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;x" in page and "c2VjcmV0" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    order = [
        page.index(text)
        for text in ("<h1>FAILED", "STAND-IN", "<h2>Changes", "<h2>Failures", "<h2>Speed-up", "<polyline")
    ]
    assert order == sorted(order)


def test_names_stay_text_in_artifacts():
    assert not set("<>[]*\n") & set(markdown.table((["case"], [["<b>[x](y)\n*|"]])).splitlines()[-1])
