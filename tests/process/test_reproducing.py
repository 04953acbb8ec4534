"""The command of a failed row has the earlier cases that the failure needs, and no others."""

import pytest
from support.reproducing import flag_values, reproduced, sized_probe

from tt_sceneseg.commits.at_ref import reproduce
from tt_sceneseg.harness import replays, selection
from tt_sceneseg.harness.options import Options
from tt_sceneseg.worker.messages import Probe

STALE = "has_stale_plan(x)"


def test_a_failure_that_needs_an_earlier_case_comes_again_with_failed_in(night, tmp_path):
    probe = sized_probe(tmp_path / "p.py", STALE, "Sized(3, 3), Sized(4, 8), Sized(8, 4)")
    row = night(probe)[1].loc["8x4", "kernel"]
    assert flag_values(row, "--case") == ["4x8", "8x4"]
    at_a_ref = reproduce(Options(probe=[str(probe)], ref="main"), {**row, "case": "8x4"})
    assert "--case 4x8 --case 8x4 " in at_a_ref
    status, rows, _ = night(failed_in=row["run_id"])
    assert status == 1
    assert list(rows.index.unique("case")) == ["4x8", "8x4"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("cases", "needed"),
    [
        ("Sized(1, 1), Sized(4, 8), Sized(2, 2), Sized(3, 3), Sized(5, 5), Sized(8, 4)", ["4x8", "8x4"]),
        ("Sized(8, 4), Sized(2, 2, smallest=True), Sized(4, 8, smallest=True)", ["4x8", "8x4"]),
        ("Sized(4, 8, smallest=True), Sized(2, 2, smallest=True), Sized(8, 4, smallest=True)", ["4x8", "8x4"]),
    ],
)
def test_the_earlier_case_may_be_far_back_or_a_smallest_one(cases, needed, night, tmp_path):
    row = night(sized_probe(tmp_path / "p.py", STALE, cases))[1].loc["8x4", "kernel"]
    assert flag_values(row, "--case") == needed
    assert reproduced(row)[0] == 1


@pytest.mark.long
def test_each_failure_of_a_run_gets_its_own_earlier_cases(night, tmp_path):
    is_wrong = f"{STALE} or rows == 5 or (rows == 6 and {{9, 32}} <= set(PLANS))"
    cases = "Sized(3, 3), Sized(4, 8), Sized(5, 5), Sized(8, 4), Sized(6, 6)"
    kernel = night(sized_probe(tmp_path / "p.py", is_wrong, cases))[1].xs("kernel", level="variant")
    assert flag_values(kernel.loc["5x5"], "--case") == ["5x5"]
    assert flag_values(kernel.loc["8x4"], "--case") == ["4x8", "8x4"]
    assert flag_values(kernel.loc["6x6"], "--case") in (["3x3", "4x8", "6x6"], ["3x3", "8x4", "6x6"])


@pytest.mark.long
def test_the_earlier_case_may_be_another_probes(night, tmp_path, monkeypatch):
    """Only built-in probes have a worker in common, so two modules stand in for them here."""
    sized_probe(tmp_path / "first.py", STALE, "Sized(4, 8), Sized(2, 2)")
    (tmp_path / "second.py").write_text("from first import Sized\ndef cases(context): return [Sized(8, 4)]\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(selection, "find_probe", lambda name: Probe(name, name, name))
    row = night("first", "second")[1].loc["8x4", "kernel"]
    assert flag_values(row, "--probe") == ["first", "second"]
    assert flag_values(row, "--case") == ["4x8", "8x4"]
    assert reproduced(row)[0] == 1
    assert night(failed_in=row["run_id"])[0] == 1


@pytest.mark.long
def test_what_is_not_replayed_keeps_every_earlier_case(night, tmp_path, monkeypatch):
    cases = "Sized(4, 8), Sized(2, 2), Sized(8, 4)"
    row = night(sized_probe(tmp_path / "p.py", f"{STALE} and os.abort()", cases), retries=0)[1].loc["8x4", "kernel"]
    assert flag_values(row, "--case") == ["4x8", "2x2", "8x4"]
    assert reproduced(row)[0] == 3

    monkeypatch.setattr(replays, "REPLAYING_S", 0)
    row = night(sized_probe(tmp_path / "p.py", STALE, cases), variant=["kernel"])[1].loc["8x4", "kernel"]
    assert flag_values(row, "--case") == ["4x8", "2x2", "8x4"]
    assert flag_values(row, "--variant") == ["kernel"]
