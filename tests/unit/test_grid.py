"""A simulator has a p150's grid unless the user sets one, and a change of that setting is no change of a kernel."""

import sys

import pytest
from support.repositories import repository
from support.stored_runs import store

from tt_sceneseg.commits import trees
from tt_sceneseg.commits.repositories import repository_of
from tt_sceneseg.commits.stored import compare_runs
from tt_sceneseg.hardware.target.simulators import Ttsim
from tt_sceneseg.hardware.target.with_ttnn import GRID
from tt_sceneseg.harness.options import Options
from tt_sceneseg.sanitize import command

ON_130 = {"grid": "13x10", "time": 1000, "dram_bytes": 100, "floor_ns": 1, "output_hash": "a", "max_abs_err": 1e-4}
ON_110 = {"grid": "11x10", "time": 1200, "dram_bytes": 120, "floor_ns": 1, "output_hash": "b", "max_abs_err": 3e-4}


def stored(folder, nights, backend="sim"):
    """Store a run for each of these rows, and give their reviews."""
    unit = "sim_clocks" if backend == "sim" else "ns"
    return [store(folder, [row], night, backend=backend, time_unit=unit) for night, row in enumerate(nights)]


def test_sanitize_leaves_a_programs_grid_alone(tmp_path, monkeypatch):
    monkeypatch.delenv(GRID, raising=False)
    assert Ttsim().default_grid() == {GRID: "10,9"}
    assert GRID not in command._environment(Ttsim(), tmp_path, timeout=None)


@pytest.mark.parametrize(("users_own", "wanted"), [({}, "10,9"), ({GRID: "1,1"}, "1,1")])
def test_every_commit_of_a_comparison_is_started_with_one_grid(users_own, wanted, tmp_path, monkeypatch):
    monkeypatch.delenv(GRID, raising=False)
    for name, value in users_own.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(trees, "first_target", lambda options: Ttsim())
    monkeypatch.setattr(trees, "COMMAND", [sys.executable, "-c", f"import os; print('grid', os.environ['{GRID}'])"])
    options = Options(probe=[str(repository(tmp_path))], results=str(tmp_path / "results"))
    checkout = repository_of(options)
    with trees.trees_of(options, checkout) as commits, pytest.raises(trees.CannotRun, match=f"grid {wanted}"):
        commits.run(commits.at(checkout.resolve("HEAD")), options)


def test_a_simulators_new_grid_is_no_change_and_what_follows_it_is(tmp_path):
    *_, switched, grown = stored(tmp_path, [*[ON_130] * 7, ON_110, ON_110 | {"dram_bytes": 121}])
    assert switched.changes.empty
    assert grown.changes[["metric", "before", "after"]].values.tolist() == [["work", 120, 121]]


def test_a_kernel_that_breaks_on_the_new_grid_is_worse(tmp_path):
    *_, last = stored(tmp_path, [ON_130, ON_110 | {"status": "failed"}])
    assert last.changes[["metric", "direction"]].values.tolist() == [["status", "worse"]]


def test_a_card_that_loses_cores_has_changed(tmp_path):
    *_, last = stored(tmp_path, [*[ON_130] * 7, ON_110], backend="card")
    assert set(last.changes["metric"]) == {"time", "work", "error", "output"}


@pytest.mark.parametrize(("grid", "verdict"), [("11x10", "cannot tell"), ("13x10", "worse")])
def test_stored_runs_are_compared_only_on_one_grid(grid, verdict, tmp_path):
    base, head = stored(tmp_path, [ON_130, ON_110 | {"grid": grid}])
    comparison = compare_runs(base.run_id, head.run_id, Options(results=str(tmp_path)), threshold=0.03)
    assert [difference.verdict for difference in comparison.differences] == [verdict]
