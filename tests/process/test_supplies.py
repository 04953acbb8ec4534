"""A probe gets weights and frames only if it asks for them, and whenever it does."""

import json
import os
import subprocess
import sys

import pytest
from support.probe_files import probe_file

from tt_sceneseg.reference.weights import weights_hash
from tt_sceneseg.results import load
from tt_sceneseg.system.errors import InputError

# What finding, making or loading weights or a frame would import.
OF_SCENESEG = ("tt_sceneseg.reference", "tt_sceneseg.host", "tt_sceneseg.tt.", "onnx", "huggingface_hub")
LOADED = f"' '.join(name for name in sys.modules if name.startswith({OF_SCENESEG}))"

ASKS_FOR_NOTHING = f"""
class Alone(Double):
    def columns(self, trial):
        return {{"loaded": {LOADED}}}
"""
RUN_AND_TELL = f"""
import sys
from flows.cli import direct
from tt_sceneseg.harness.options import Options

status = direct.run(Options(backend="cpu", probe=["p.py"], results="results"))
print(f"status {{status}}, loaded:", {LOADED})
"""
ASKS_LATE = """
class Late(Double):
    def kernel(self, backend):
        context = self.context
        self.seen = {"layers": len(context.weights), "frame": context.samples[0].name, "order": context.order}
        return lambda x: x + x

    def columns(self, trial):
        return self.seen if trial.variant == "kernel" else {}

def cases(context):
    Late.context = context
    return [Late()]
"""


def test_a_probe_that_asks_for_nothing_has_nothing_found_made_or_loaded(tmp_path):
    probe_file(tmp_path / "p.py", ASKS_FOR_NOTHING)
    env = os.environ | {"TT_SCENESEG_HOME": str(tmp_path / "home"), "TT_SCENESEG_WEIGHTS": "gone.onnx"}
    output = subprocess.check_output([sys.executable, "-c", RUN_AND_TELL], cwd=tmp_path, env=env, text=True)
    assert output.splitlines()[-1] == "status 0, loaded: "
    rows = load(tmp_path / "results")
    assert list(rows["loaded"]) == ["", ""]
    assert rows[["weights_hash", "weights_source", "channel_order", "sample_hash"]].isna().all(axis=None)
    assert not (tmp_path / "home" / "weights").exists()


def test_a_probe_that_asks_only_inside_a_variant_gets_them_and_its_rows_say_so(night, context, tmp_path):
    status, rows, _ = night(probe_file(tmp_path / "p.py", ASKS_LATE), channel_order="rgb")
    kernel = rows.loc["a", "kernel"]
    assert status == 0
    assert list(kernel[["layers", "frame", "order"]]) == [len(context.weights), context.samples[0].name, "rgb"]
    assert set(rows["weights_hash"]) == {weights_hash(context.weights_path)}
    manifest = json.loads((tmp_path / "results" / "runs" / kernel["run_id"] / "manifest.json").read_text())
    assert {"weights", "samples"} < set(manifest["fingerprint"])


def test_bad_weights_that_are_asked_for_late_are_bad_input_and_lose_no_finding(night, tmp_path):
    with pytest.raises(InputError, match=r"gone\.onnx does not exist"):
        night(probe_file(tmp_path / "p.py", ASKS_LATE), weights=str(tmp_path / "gone.onnx"))
    stock, kernel = load(tmp_path / "results").itertuples()
    assert stock.check_accuracy and kernel.status == "not_run" and not kernel.run_complete
