"""The HTML report, and the Markdown of the artifacts."""

import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import DATA
from support.stored_runs import store, timed_pair

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import markdown, profile
from tt_sceneseg.results.render.report import write_report
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.schema import PROFILE_FILE

WORK = {"macs": 10**6, "dram_bytes": 10**4, "floor_ns": 2e3, "estimated_ns": 6e3, "bound": "launch"}
WORK |= {"vector_cycles": 0, "transfers": 5}


def page_of(review):
    return write_report(review, review.root / "report.html").read_text()


def section(page, heading):
    """Give the part of the page from this heading to the next."""
    return page.partition(f"<h2>{heading}")[2].partition("<h2>")[0]


def unfolded(html):
    """Give the words that show before anything is clicked."""
    closed = re.compile(r"(<details(?![^>]*open)[^>]*>\s*<summary.*?</summary>).*?</details>", re.DOTALL)
    return " ".join(re.sub(r"<[^>]*>", "", closed.sub(r"\1", html)).split())


def programs_of(estimates):
    """Make a profile with one program for each block."""
    common = WORK | {"op": "Matmul", "cores": 100, "useful_macs": 10**6, "block_time_ns": 1e6}
    return pd.DataFrame(common | {"block": block, "estimated_ns": time} for block, time in estimates.items())


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    folder = shutil.copytree(DATA / "v1", tmp_path / "data" / "results")
    rows = pq.read_table(max((folder / "cases").glob("2*.parquet"))).to_pylist()
    rows[0] |= {"case": "<script>x</script>", "status": "failed", "picture": "../../secret.png"}
    (tmp_path / "secret.png").write_bytes(b"secret")
    tables.save(folder, "cases", rows[0]["run_id"], rows)
    page = page_of(Review.of(folder))
    assert "<script" not in page
    assert "&lt;script&gt;x" in page
    assert "c2VjcmV0" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    parts = ("<h1>FAILED", "STAND-IN", "<h2>Changes", "<h2>Failures", "<h2>Probes", "<polyline")
    order = [page.index(part) for part in parts]
    assert order == sorted(order)


def test_names_stay_text_in_artifacts():
    assert not set("<>[]*\n") & set(markdown.table((["case"], [["<b>[x](y)\n*|"]])).splitlines()[-1])


def test_a_name_is_text_in_every_part_of_a_summary(tmp_path):
    name = "<i>[x](y)"
    store(tmp_path, [{"case": name, "programs": 1}, {"probe": name, "time": 1e4}])
    rows = [{"case": name, "programs": 2}, {"probe": name, "time": 1e4}, {"status": "hung", "reason": name}]
    review = store(tmp_path, rows, night=1)
    summary = markdown.of_run(review, history=True)
    assert "Too little history" in summary
    assert not re.search(r"[<\[]", summary + markdown.every_row(review))


def test_a_table_that_is_too_wide_for_prefect_becomes_a_list_with_the_answer_first():
    name = "<b>" + "x" * markdown.MAX_TABLE_WIDTH
    lines = [["worse", name, "passed → failed", ""], ["", "kernel", "other bits", ""], ["same", "stock", "", "1"]]
    assert markdown.table((["verdict", "what", "change", "since"], lines)).splitlines() == [
        f"- **worse** {markdown.escaped(name)} kernel; change: passed → failed, other bits",
        "- **same** stock; since: 1",
    ]


def test_the_artifact_of_every_row_has_a_narrow_table_for_each_probe(tmp_path):
    rows = [*timed_pair(4), {"probe": "other", "status": "failed"}]
    assert markdown.every_row(store(tmp_path, rows, max_abs_err=1.0, max_rel_err=0.5)).splitlines() == [
        "### other",
        "",
        "| status | case | variant | rel error |",
        "| --- | --- | --- | --- |",
        "| failed | small | kernel | 5.0e-01 |",
        "",
        "### mine",
        "",
        "| status | case | variant | speed-up | time | rel error |",
        "| --- | --- | --- | --- | --- | --- |",
        "| passed | small | stock |  | 100.0 µs | 5.0e-01 |",
        "| passed | small | kernel | 4.00x | 25.0 µs | 5.0e-01 |",
    ]


def test_a_whole_night_has_a_line_for_each_probe_with_failures_first(tmp_path):
    rows = []
    for index in range(20):
        rows += timed_pair(2 + index, probe="right", case=f"c{index}")
        rows.append({"probe": "wrong", "case": f"c{index}", "status": "failed", "failed_check": "accuracy"})
    page = page_of(store(tmp_path, rows, reason="too far off"))
    probes = section(page, "Probes")
    assert unfolded(probes).endswith("wrong 20 cases 20 failed right 20 cases 40 passed 2.00x to 21.0x")
    assert probes.count('<div class="line">') == len(rows)
    assert unfolded(section(page, "Failures")) == "wrong: 20 failures (20 accuracy) First: too far off"


def test_rows_with_no_result_are_named_before_anything_is_clicked(tmp_path):
    rows = [{"case": case, "status": "not_run", "reason": "out of time"} for case in "ab"]
    rows.append({"case": "c", "status": "hung", "reason": "no answer"})
    shown = unfolded(section(page_of(store(tmp_path, rows)), "Hangs"))
    assert shown.endswith("mine c kernel: hung: no answer mine a kernel and 1 more: not run: out of time")


def test_a_small_run_shows_its_rows(tmp_path):
    probes = section(page_of(store(tmp_path, timed_pair(4))), "Probes")
    assert unfolded(probes).endswith("small stock 100.0 µs small kernel 25.0 µs 4.00x")


def test_a_change_for_the_worse_is_not_folded_away_among_others(tmp_path):
    others = [{"case": f"c{index}"} for index in range(20)]
    store(tmp_path, [*others, {"programs": 1}], output_hash="a")
    review = store(tmp_path, [*others, {"programs": 2, "output_hash": "a"}], night=1, output_hash="b")
    shown = unfolded(section(page_of(review), "Changes"))
    assert "programs 1 → 2" in shown
    assert shown.endswith("mine: 20 changes (20 changed)")


def test_a_cpu_report_has_host_times_only_in_the_full_table(tmp_path):
    rows = timed_pair(0.5, shown_as="block")
    store(tmp_path, rows, backend="cpu")
    page = page_of(store(tmp_path, rows, night=1, backend="cpu"))
    assert "<polyline" in page
    before, _, full_table = page.partition("</style>")[2].partition("<h2>Everything")
    assert not re.search(r"speed-up|\dx|µs", before)
    assert "<th>host time</th>" in full_table
    assert "200.0 µs" in full_table


def test_a_case_says_how_it_is_shown_whatever_its_probe_is_called(tmp_path):
    (tmp_path / "picture.png").write_bytes(b"picture")
    rows = [
        {"case": "lanes", "shown_as": "mask", "picture": "picture.png"},
        {"case": "layer", "shown_as": "block", "time": 1e4},
        {"probe": "network", "case": "heat", "picture": "picture.png"},
        {"probe": "blocks", "case": "brick", "time": 1e4},
    ]
    page = page_of(store(tmp_path, rows))
    for heading, case in {"Segmentation": "lanes", "Pictures": "heat", "Measured time by block": "layer"}.items():
        assert re.findall("lanes|layer|heat|brick", section(page, heading)) == [case]


def test_a_report_speaks_of_weights_only_if_a_row_used_them(tmp_path):
    assert "weights" not in page_of(store(tmp_path / "none", [{}]))
    mixed = page_of(store(tmp_path / "mixed", [{}, {"case": "b", "weights_source": "seeded"}]))
    assert "STAND-IN" in mixed
    assert "<th>weights_source</th><td>seeded</td>" in mixed


def test_a_trends_legend_has_just_its_variants_and_each_in_its_own_colour(tmp_path):
    variants = [*(f"kernel[cores={cores}]" for cores in range(8)), "stock"]
    rows = [{"variant": variant, "time": 1e4} for variant in variants]
    store(tmp_path, rows)
    review = store(tmp_path, [*rows, {"variant": "new", "time": 1e4}], night=1)
    trends = section(page_of(review), "Trends")
    legend = dict(re.findall(r'<b style="color: (.*?)">(.*?)</b>', trends))
    assert list(legend.values()) == variants
    assert re.findall(r'<polyline style="color: (.*?)"', trends) == list(legend)
    assert not re.search("plain|exact|new|dashed", trends)


def test_a_cards_report_holds_its_times_against_floor_and_estimate_and_draws_the_frame(tmp_path):
    review = store(tmp_path, [WORK | {"grid": "11x10", "time": 9e3, "programs": 1}])
    programs = programs_of({"first": 1e4, "second": 1e4, "last": 1e6})
    profile.save(programs, review.report.parent / PROFILE_FILE)
    page = page_of(review)
    assert "<td>9.0 µs</td><td>4.50</td><td>1.50</td>" in page
    assert "the blocks took 3.0 ms on this card" in page
    assert page.count("<circle") == 4
    assert page.count('class="estimate"') == 3
    assert re.findall(r"<li>(.*?):", page) == ["last", "first", "second"]


@pytest.mark.parametrize("stem", ["mbconv", "layer_"])
def test_a_long_series_of_numbered_blocks_counts_together_in_what_to_do_next(stem):
    series = {f"{stem}{index:02}": 1e4 for index in range(12)}
    suggestions = profile.suggestions(programs_of(series | {"head0": 1e6, "head1": 1e5}))
    assert [line.partition(":")[0] for line in suggestions] == ["head0", f"{stem}00 to {stem}11", "head1"]


def test_custom_programs_go_by_their_kernels_names():
    programs = programs_of({"first": 1e6, "second": 1e4}).assign(op="Program", kernel=["depthwise", None])
    _headings, lines = profile.programs_table(programs)
    assert [line[1] for line in lines] == ["depthwise", "Program"]
    assert profile.suggestions(programs)[0].startswith("first: the depthwise programs (1)")
