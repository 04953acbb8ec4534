"""`--scan N` with real workers."""

import pytest
from support.probe_files import probe_file
from support.reproducing import flag_values, reproduced, sized_probe
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.hardware.target import RESET_VARIABLE
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.selection import probes_of
from tt_sceneseg.results import find_changes, load

RAGGED = "rows > 32 and rows % 32"


def listed(*flags):
    result = CliRunner().invoke(app, ["list", "--backend", "cpu", *map(str, flags)])
    return result.exit_code, " ".join(result.output.split())


def test_a_dropped_ragged_tile_is_found_shrunk_and_reproduced(night, tmp_path):
    status, rows, _ = night(sized_probe(tmp_path / "p.py", RAGGED), scan=1, seed=7)
    assert status == 1
    assert rows["status"].to_dict() == {
        ("8x8", "stock"): "passed",
        ("8x8", "kernel"): "passed",
        ("scan", "kernel"): "failed",
    }
    row = rows.loc["scan", "kernel"]
    assert row["reason"].startswith("at rows=33, columns=1: error")
    assert flag_values(row, "--case") == ["scan:rows=33,columns=1"]
    again, output = reproduced(row)
    assert again == 1
    assert row["reason"].partition(": ")[2] in output.partition("FAILED")[2]


def test_list_shows_the_sizes_and_names_a_probe_that_has_no_scan(tmp_path):
    probes = ["--probe", sized_probe(tmp_path / "p.py"), "--probe", probe_file(tmp_path / "fixed.py")]
    status, output = listed(*probes, "--scan", 3)
    assert status == 0
    assert output.count("drawn") == 3
    assert "p scan:rows=64,columns=32 kernel drawn" in output
    assert "--scan tries no sizes of probe fixed: it has no function scan(context, size)" in output


def test_the_rewrites_are_scanned_unless_only_files_are_chosen(tmp_path):
    def names(*probes):
        return [probe.name for probe in probes_of(Options(probe=list(probes), scan=5))]

    file = str(probe_file(tmp_path / "p.py"))
    assert names()[-1] == "scan"
    assert names("layout", file) == ["layout", "p", "scan"]
    assert names(file) == ["p"]
    assert names(file, "scan") == ["p", "scan"]


@pytest.mark.long
def test_a_bad_scan_and_sizes_that_it_does_not_allow_are_bad_input(tmp_path):
    probe = sized_probe(tmp_path / "p.py")
    for case in ("scan:rows=301,columns=1", "scan:rows=1", "scan:rows=x"):
        status, output = listed("--probe", probe, "--case", case)
        assert status == 2
        assert "None has a scan that draws sizes of just these names" in output
    probe.write_text(probe.read_text().replace('"rows", 1, 300', '"rows", 300, 1'))
    assert listed("--probe", probe)[0] == 0
    status, output = listed("--probe", probe, "--scan", 1)
    assert status == 2
    assert "p.py at line" in output
    assert "size 'rows' has a low of 300, which is above its high of 1" in output


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "status", "exit_status"),
    [("True", "failed", 1), ("1 / 0", "crashed", 3), ("time.sleep(999)", "hung", 3)],
)
def test_a_plan_that_is_cached_by_volume_is_reported_with_both_sizes(fault, status, exit_status, night, tmp_path):
    ended, rows, _ = night(sized_probe(tmp_path / "p.py", f"has_stale_plan(x) and {fault}"), scan=3, timeout=15)
    row = rows.loc["scan", "kernel"]
    assert (ended, row["status"]) == (exit_status, status)
    assert row["reason"].startswith("at rows=64, columns=32: ")
    assert flag_values(row, "--case") == ["scan:rows=32,columns=64", "scan:rows=64,columns=32"]
    assert reproduced(row)[0] == exit_status
    assert night(failed_in=row["run_id"])[0] == exit_status


@pytest.mark.long
def test_a_hang_at_a_drawn_size_keeps_the_protocol_and_costs_no_other_row(night, tmp_path, monkeypatch):
    monkeypatch.setenv(RESET_VARIABLE, f"sh -c 'echo reset >> {tmp_path}/resets'")
    probe = sized_probe(tmp_path / "p.py", "rows == 16 and time.sleep(999)", cases="Sized(8, 8), Sized(9, 9)")
    status, rows, attempts = night(probe, probe_file(tmp_path / "next.py"), scan=9, timeout=15)
    row = rows.loc["scan", "kernel"]
    assert (status, row["status"], row["attempts"], row["sizes_passed"]) == (3, "hung", 2, 3)
    assert row["reason"].startswith("at rows=16, columns=128: no answer after")
    assert flag_values(row, "--case") == ["scan:rows=16,columns=128"]
    assert row["reproduce"].endswith("--watcher")
    assert "is_wrong" in (tmp_path / "results" / row["evidence"] / "stack.txt").read_text()
    assert list(attempts["recovery"].dropna()) == ["reset exited with 0; healthy"] * 2
    assert (tmp_path / "resets").read_text() == "reset\n" * 2
    assert set(rows.drop("scan")["status"]) == {"passed"}


@pytest.mark.long
def test_a_crash_is_shrunk_and_one_that_does_not_come_again_is_flaky(night, tmp_path):
    status, rows, _ = night(sized_probe(tmp_path / "p.py", "columns > 20 and os.abort()"), scan=2)
    assert status == 3
    assert rows.loc[("scan", "kernel"), "reason"].startswith("at rows=1, columns=21: the worker died of SIGABRT")

    once = f"rows == 32 and not os.path.exists('{tmp_path}/seen') and (os.mkdir('{tmp_path}/seen'), os.abort())"
    status, rows, _ = night(sized_probe(tmp_path / "p.py", once), scan=4)
    assert status == 0
    assert list(rows.loc[("scan", "kernel"), ["attempts", "sizes_passed"]]) == [2, 4]


@pytest.mark.long
def test_other_sizes_are_no_change_and_a_size_that_begins_to_fail_is_one(night, tmp_path):
    probe = sized_probe(tmp_path / "p.py")
    night(probe, scan=20)
    night(probe, scan=5)
    night(probe, case=["scan:rows=7,columns=9"])
    night(probe)
    probe.write_text(probe.read_text().replace("1, 300", "2, 90"))
    night(probe, scan=20)
    changes = find_changes(load(tmp_path / "results"))
    assert changes[changes["metric"] != "time"].empty

    night(sized_probe(probe, RAGGED), scan=20)
    changes = find_changes(load(tmp_path / "results"))
    worse = changes[(changes["metric"] != "time") & (changes["direction"] == "worse")]
    assert worse[["case", "metric", "after"]].to_numpy().tolist() == [["scan", "status", "failed"]]


@pytest.mark.long
def test_a_split_night_scans_on_one_card(night, tmp_path):
    status, rows, _ = night(sized_probe(tmp_path / "p.py", RAGGED, "Sized(8, 8), Sized(9, 9)"), scan=3, devices="0,1")
    assert status == 1
    assert flag_values(rows.loc["scan", "kernel"], "--case") == ["scan:rows=33,columns=1"]


@pytest.mark.long
def test_a_failure_is_shrunk_to_a_size_that_another_variant_has_passed(night, tmp_path):
    probe = sized_probe(tmp_path / "p.py", "rows % 32")
    held_to_stock = "    @variant(times_stock=2)\n    def kernel(self, backend): return lambda x: x if"
    probe.write_text(probe.read_text().replace("    def kernel(self, backend): return lambda x: x if", held_to_stock))
    scan = night(probe, scan=8, case=["scan"])[1].loc["scan"]
    assert list(scan.loc["stock", ["status", "sizes_passed"]]) == ["passed", 8]
    assert scan.loc["kernel", "reason"].startswith("at rows=1, columns=1: ")
    assert flag_values(scan.loc["kernel"], "--case") == ["scan:rows=1,columns=1"]


@pytest.mark.long
def test_a_hang_while_shrinking_ends_it_and_the_wrong_result_stays(night, tmp_path):
    probe = sized_probe(tmp_path / "p.py", "rows > 32 or time.sleep(999)")
    status, rows, attempts = night(probe, scan=1, case=["scan"], timeout=15)
    assert status == 1
    assert rows.loc[("scan", "kernel"), "reason"].startswith("at rows=33, columns=33: ")
    assert attempts.loc[attempts["outcome"] == "hang", ["case", "recovery"]].to_numpy().tolist() == [
        ["scan:rows=1,columns=1", "healthy"]
    ]
