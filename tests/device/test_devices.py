"""Real ttnn on a simulator. The wolfpine tests fail where it is missing; the ttsim ones are skipped."""

import json
import math
import shutil
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from support import EXAMPLES, PROBES, ROOT
from support.manual import snippets
from support.processes import COMMAND
from support.repositories import commit, git
from support.simulators import BOTH, python
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.hardware.target.with_ttnn import GRID
from tt_sceneseg.reference.config import INPUT_HW, LAYERS
from tt_sceneseg.results import find_changes, load
from tt_sceneseg.runtime.tuning import FINEST
from tt_sceneseg.tt.precision_plan import FAST, save_plan, with_rules
from tt_sceneseg.tt.tilings import TILINGS, WITH_BF16_WEIGHTS

HERE = Path(__file__).parent
EXAMPLE = EXAMPLES / "square.py"
LARGEST_PLANS = {
    "fast": FAST,
    "finest": FINEST,
    "most_in_l1": with_rules(FAST, {"decoder*": {"weights": "bfloat16"}, "decoder3.conv1": {"weights": "bfloat8_b"}}),
}


@pytest.mark.parametrize("_", BOTH)
@pytest.mark.parametrize(
    ("probe", "first", "second"),
    [("se", 96, 4), ("se", 240, 36), ("stem", 6, 192)],  # one core; two rows, and a half tile; nine tiles on eight
)
def test_the_fused_kernels_against_float64(_, probe, first, second, simulator, tmp_path, monkeypatch):
    monkeypatch.setenv(GRID, "3,1")
    python(tmp_path, HERE / "on_device.py", probe, first, second)
    found = json.loads((tmp_path / "distances.json").read_text())
    assert 1e-6 < found["kernel"] < 1e-3 and found["exact"] < 2e-6 and found["prediction"] < 2e-6


@pytest.mark.wolfpine
def test_the_fast_presets_kernels_against_float64(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv(GRID, "3,3")
    python(tmp_path, HERE / "called_once.py", PROBES / "fast_kernels.py")
    assert list(json.loads((tmp_path / "problems.json").read_text()).values()) == [None] * 8


@pytest.mark.ttsim
def test_the_fast_presets_kernels_have_no_race(simulator, night):
    status, rows, _attempts = night(PROBES / "fast_kernels.py", backend="sim")
    assert status == 0 and len(rows) == 8 and rows[["check_accuracy", "check_races"]].all(axis=None, skipna=False)


@pytest.mark.ttsim
@pytest.mark.parametrize("width", [11, 13])
def test_the_encoders_kernels_on_uneven_shapes(width, simulator, night, monkeypatch):
    monkeypatch.setenv(GRID, f"{width - 1},9")
    status, rows, _attempts = night(PROBES / "uneven.py", backend="sim")
    assert status == 0 and len(rows) == 4 and rows[["check_accuracy", "check_races"]].all(axis=None, skipna=False)


@pytest.mark.ttsim
def test_a_plan_of_mixed_types_gives_its_predicted_error(simulator, night, trained):
    status, rows, _attempts = night(PROBES / "mixed_plan.py", backend="sim", weights="imagenet")
    assert status == 0 and len(rows) == 3 and rows["expected_rms_err"].notna().all()


@pytest.mark.ttsim
def test_each_tiling_of_the_plan_gives_its_predicted_error(simulator, night, monkeypatch):
    monkeypatch.setenv(GRID, "1,1")
    status, rows, _attempts = night(PROBES / "tilings.py", backend="sim")
    tilings = {*TILINGS.values(), *WITH_BF16_WEIGHTS.values()}
    assert status == 0 and len(rows) == len(tilings) and rows["expected_rms_err"].notna().all()


@pytest.mark.parametrize(
    ("plan", "width"),
    [
        pytest.param("fast", 11, marks=pytest.mark.wolfpine),  # the tightest fit. CI has no time to compile the others
        pytest.param("fast", 13, marks=pytest.mark.ttsim),
        *(pytest.param(*pair, marks=pytest.mark.ttsim) for pair in product(["finest", "most_in_l1"], [11, 13])),
    ],
)
def test_the_full_size_frame_fits_l1(plan, width, tmp_path, monkeypatch):
    from framework.sim import simulator_dir

    monkeypatch.setenv(GRID, f"{width - 1},9")
    descriptor = simulator_dir("blackhole") / "cluster_descriptor.yaml"
    save_plan(LARGEST_PLANS[plan], tmp_path / "plan.json")
    python(tmp_path, HERE / "placed_on_a_mock.py", descriptor, "plan.json", seconds=2400)
    found = json.loads((tmp_path / "placed.json").read_text())
    assert found["grid"] == [width, 10]
    assert found["programs"] <= 200
    # That it fitted means something only if the mock does refuse the frame once L1 is too full.
    assert "L1" in found["why"]
    if plan == "fast":
        assert found["too_much_kib"] == {11: 224, 13: 256}[width]  # as docs/fast-frame.md says


@pytest.mark.ttsim
def test_the_guides_example_passes_a_whole_run(simulator, night):
    status, rows, _attempts = night(EXAMPLE, backend="sim", smallest=True)
    kernel = rows.loc["7x40", "kernel"]
    assert (
        status == 0
        and kernel["grid"] == "11x10"
        and kernel["programs"] == 1
        and kernel["check_padding"]
        and kernel["check_neighbours"]
        and kernel["check_races"]
    )


@pytest.mark.ttsim
def test_a_compile_error_is_named_and_not_retried(simulator, night, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "mine")
    reader = tmp_path / "mine" / "kernels" / "square_reader.cpp"
    reader.write_text(reader.read_text().replace("tile < TILES", "tile < TILEZ"))
    status, rows, _attempts = night(tmp_path / "mine" / "square.py", backend="sim", smallest=True)
    kernel = rows.loc["7x40", "kernel"]
    assert (status, kernel["status"], kernel["blame"], kernel["attempts"]) == (3, "error", "kernel", 1)
    assert kernel["reason"].startswith("square_reader.cpp:4:36: error: 'TILEZ' was not declared")


@pytest.mark.parametrize("_", BOTH)
def test_each_check_that_needs_a_device_can_fail(_, simulator, night):
    status, rows, _attempts = night(PROBES / "faulty.py", backend="sim")
    rows = rows.xs("kernel", level="variant")
    checks = ["races", "padding", "neighbours", "programs", "prediction"]
    assert status == 1 and list(rows.loc[checks, "failed_check"]) == checks and rows.loc["right", "check_races"]
    assert rows.loc["races", "reason"].startswith("the reader kernel pushes cb::in at negate_reader.cpp:11 before")
    assert rows.loc["unbuildable", "status"] == "passed" and "build failed" in rows.loc["unbuildable", "note"]
    unfollowed = rows.loc["unfollowed"]
    assert pd.isna(unfollowed["check_races"]) and "synchronises at negate_reader.cpp:9" in unfollowed["note"]


@pytest.mark.ttsim
def test_the_forms_that_ttnn_users_write(simulator, night):
    status, rows, _attempts = night(PROBES / "forms.py", backend="sim")
    assert status == 0 and rows[["check_races", "check_trace_new_data"]].all(axis=None, skipna=False)


@pytest.mark.ttsim
def test_the_second_example_sweeps_and_fills_its_slot(simulator, night):
    status, rows, _attempts = night(EXAMPLES / "scale.py", backend="sim", case=["200x40", "blocks_mbconv00"])
    assert status == 0 and rows["sites_filled"].max() == 1
    settings = rows.loc["200x40"].filter(like="[", axis=0)
    assert settings["best_setting"].fillna(True)[settings["estimated_ns"].idxmin()]


@pytest.mark.ttsim
def test_work_that_has_grown_fails_the_next_run(simulator, night, tmp_path, monkeypatch):
    first, rows, _attempts = night(PROBES / "grown.py", backend="sim", fail_on_regression=True)
    # SE of 96 channels: three tiles through each layer; a row in and out, and two terms of 16 units with the biases.
    assert first == 0 and set(rows["macs"]) == {6 * 32**3} and set(rows["dram_bytes"]) == {2 * 384 + 6 * 2048 + 768}
    monkeypatch.setenv("GROWN", "1")
    second, rows, _attempts = night(PROBES / "grown.py", backend="sim", fail_on_regression=True)
    changes = find_changes(load(tmp_path / "results")).query("metric == 'work'")
    assert second == 1 and set(rows["status"]) == {"passed"} and set(changes["direction"]) == {"worse"}
    assert dict(zip(changes["count"], changes["after"] - changes["before"], strict=True)) == {
        "dram_bytes": 384,
        "macs": 6 * 32**3,
    }


@pytest.mark.ttsim
def test_the_profile_counts_the_architectures_multiply_adds(simulator, context, tmp_path):
    output = python(tmp_path, *COMMAND[1:], "profile", "--output", "frame.parquet")
    programs, hw, useful = pd.read_parquet(tmp_path / "frame.parquet"), INPUT_HW, 0
    for layer in LAYERS.values():
        before, hw = hw, layer.output_hw(hw)
        pixels = 1 if ".fc" in layer.key else math.prod(before if layer.kind == "upsample" else hw)
        useful += pixels * math.prod(layer.shape)
    assert programs["useful_macs"].sum() == pytest.approx(useful, rel=1e-3) and round(useful / 1e9, 1) == 183.5
    assert "\n5. " in output

    assert set(programs["kernel"].dropna()) == {"stem", "se"}
    assert (programs["kernel"].notna() == (programs["op"] == "Program")).all()

    stem = programs.iloc[0]
    stem_bytes = 479 * 2496 + 110 * 4 * 2048 + 51200 * 128  # its rows, its weights and its output
    assert stem["dram_bytes"] == pytest.approx(stem_bytes, rel=0.03)  # from eight of its cores
    vector_ns = stem["vector_cycles"] / 110 / 1.35
    assert stem["floor_ns"] == pytest.approx(vector_ns)
    assert vector_ns > stem["dram_bytes"] / 512

    floor_ms, estimate_ms = programs[["floor_ns", "estimated_ns"]].sum() / 1e6
    assert f"| {floor_ms:.1f} ms | {estimate_ms:.1f} ms |" in (ROOT / "docs" / "fast-frame.md").read_text()


@pytest.mark.ttsim
def test_a_night_keeps_its_profile_and_draws_it(simulator, night, tmp_path):
    status, rows, _attempts = night("network", backend="sim", case=["profile"])
    (file,) = (tmp_path / "results" / "runs").glob("*/profile.parquet")
    assert status == 0 and rows.loc[("profile", "frame"), "macs"] == pd.read_parquet(file)["macs"].sum()
    assert list(rows["grid"]) == ["11x10"]
    assert "The full-size frame by block" in (tmp_path / "results" / "report.html").read_text()


@pytest.mark.ttsim
def test_a_cards_timing_runs_on_a_simulator(simulator, tmp_path):
    python(tmp_path, HERE / "timed_as_a_card.py")
    found = json.loads((tmp_path / "times.json").read_text())
    assert len(found["card"]) == 15 and found["host"] > 0 and found["block"] > 0
    assert min(found["card"]) * 1.35 == pytest.approx(min(found["clocks"]), rel=0.02)


@pytest.mark.ttsim
def test_compare_finds_five_percent_and_calls_a_comment_the_same(simulator, context, tmp_path):
    shutil.copytree(EXAMPLES, mine := tmp_path / "mine")
    reader, waits = mine / "kernels" / "square_reader.cpp", "for (volatile uint32_t i = 0; i < 1000; i = i + 1) {}"
    reader.write_text(reader.read_text().replace("cb_reserve_back", f"{waits}\ncb_reserve_back"))
    git(mine, "init", "-b", "main")
    commit(mine)
    flags = ["--weights", "seeded", "--probe", mine / "square.py", "--case", "64x96", "--variant", "kernel"]

    def compared(text):
        reader.write_text(text)
        return CliRunner().invoke(app, ["compare", "main", *map(str, flags)])

    same = compared(f"// Only a comment.\n{reader.read_text()}")
    assert same.exit_code == 0 and "SAME: 2 same" in same.output, same.output
    slower = compared(reader.read_text().replace("1000", "1053"))
    assert slower.exit_code == 1 and "WORSE: 1 worse, 1 same" in slower.output and "+5" in slower.output, slower.output


@pytest.mark.parametrize("_", BOTH)
def test_the_manuals_program_runs(_, simulator, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    script = f"""{snippets(ROOT / "docs" / "programs.md")[0]}
import os, numpy as np
from tt_sceneseg.device import open_device
device = open_device()
from tt_sceneseg.backends.ttnn_device import TtnnBackend
backend = TtnnBackend(device)
x, gate = (backend.upload(np.full((rows, 96), 3, np.float32), "bfloat16") for rows in (224, 1))
os._exit(int((backend.download(scale(backend, x, gate)) != 9).any()))
"""
    python(tmp_path, "-c", script)


@pytest.mark.ttsim
def test_check_shows_what_a_kernel_prints(simulator, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "mine")
    reader = tmp_path / "mine" / "kernels" / "square_reader.cpp"
    printing = reader.read_text().replace("cb_reserve_back", 'DPRINT("at tile {}\\n", tile); cb_reserve_back')
    reader.write_text(f'#include "api/debug/dprint.h"\n{printing}')
    flags = ["--weights", "seeded", "--probe", "mine/square.py", "--variant", "kernel", "--smallest"]
    output = python(tmp_path, *COMMAND[1:], "check", *flags)
    assert output.index("at tile 1") < output.index("PASSED")


@pytest.mark.ttsim
def test_a_deadlocked_kernel_is_killed_recorded_and_retried(simulator, night, monkeypatch, tmp_path):
    monkeypatch.setenv("TT_METAL_OPERATION_TIMEOUT_SECONDS", "10")
    status, rows, attempts = night(PROBES / "deadlock.py", EXAMPLE, backend="sim", smallest=True)
    assert status == 3 and list(rows["status"]) == ["passed", "hung", "passed", "passed"]
    hangs = attempts[attempts["outcome"] == "hang"]
    assert list(hangs["attempt"]) == [1, 2] and list(hangs["recovery"]) == ["healthy"] * 2
    hung = rows[rows["status"] == "hung"].iloc[0]
    assert "on core (0,0), the writer waits at se_writer.cpp:31: cb_wait_front(cb::out, 2)" in hung["reason"]
    assert (
        hung["reproduce"].endswith("--watcher")
        and "se_writer.cpp:31" in (tmp_path / "results" / "report.html").read_text()
    )


@pytest.mark.ttsim
@pytest.mark.parametrize("arguments", [["se_probe.py", "--smallest"], ["stem_probe.py", "--smallest", "--debug"]])
def test_the_hand_run_scripts_work_unchanged(arguments, simulator, shared, tmp_path):
    output = python(tmp_path, shared / "user-scripts" / arguments[0], *arguments[1:])
    assert "ALL OK" in output and output.count(", 0 bad values") == 3 * ("--debug" in arguments)
