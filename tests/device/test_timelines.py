"""Where a launch's time goes, from real kernels on a simulator."""

import json
import shutil

import pytest
from support import EXAMPLES
from support.processes import COMMAND
from support.repositories import commit, git
from support.simulators import python
from support.traces import assert_follows_the_format
from typer.testing import CliRunner

from flows.cli import app

# Runs `check`'s inspection as on a card, where the kernels read the clock.
AS_A_CARD = """
import json, os, sys
sys.path.insert(0, {examples!r})
import numpy as np
from tt_sceneseg.device import open_device
device = open_device()
from gelu import gelu
from tt_sceneseg.backends.ttnn_device import TtnnBackend
from tt_sceneseg.cost.accounts import Account
from tt_sceneseg.program.inspection.inspector import Depth, inspect
from tt_sceneseg.program.launches import intercepting

backend = TtnnBackend(device)
found = []
with intercepting(lambda launch: found.append(inspect(launch, Depth.RECORD, reads_clocks=True))):
    gelu(backend, backend.upload(np.ones((1, 1, 64, 128), np.float32), "bfloat16"))
with open("trace.json", "w") as file:
    json.dump(Account.of(found[0]).trace(), file)
os._exit(0)
"""


@pytest.mark.ttsim
def test_the_sweeps_name_the_cheapest_gelu_and_the_double_buffers(simulator, night, tmp_path):
    status, rows, _attempts = night(EXAMPLES / "gelu.py", backend="sim")
    assert status == 0
    rows = rows.loc["128x256"]
    assert sorted(rows.query("best_setting == True").index) == ["buffers[depth=2]", "kernel[form=polynomial]"]
    assert rows.loc["kernel[form=accurate]", "vector_cycles"] / 32 == pytest.approx(2849, rel=0.2)  # as on silicon
    assert rows.loc["kernel[form=accurate]", "bound"] == "vector"
    assert "Where the kernels wait" in (tmp_path / "results" / "report.html").read_text()


@pytest.mark.ttsim
def test_check_names_the_line_of_ones_own_vector_code_and_writes_a_timeline(simulator, tmp_path):
    flags = ["--probe", EXAMPLES / "gelu.py", "--variant", "kernel[form=polynomial]", "--timeline", "times"]
    output = " ".join(python(tmp_path, *COMMAND[1:], "check", *flags).split())
    lines = (EXAMPLES / "kernels" / "gelu_compute.cpp").read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if "(polynomial_gelu, 0" in line]
    assert f"is in the math processor: the vector unit at gelu_compute.cpp:{number}" in output
    (file,) = (tmp_path / "times").iterdir()
    assert_follows_the_format(json.loads(file.read_text()))


@pytest.mark.ttsim
def test_a_cards_own_timeline_runs_on_a_simulator(simulator, tmp_path):
    python(tmp_path, "-c", AS_A_CARD.format(examples=str(EXAMPLES)))
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert_follows_the_format(trace)
    processes = [event["args"]["name"] for event in trace["traceEvents"] if event["name"] == "process_name"]
    assert processes == ["core (0,0), estimated", "core (0,0), measured"]
    assert trace["otherData"]["measured_ns"] > 0
    assert "the model is" in trace["otherData"]["sentences"][1]


@pytest.mark.ttsim
def test_a_commit_that_only_doubles_the_vector_work_is_worse(simulator, context, tmp_path):
    shutil.copytree(EXAMPLES, mine := tmp_path / "mine")
    git(mine, "init", "-b", "main")
    commit(mine)
    compute = mine / "kernels" / "square_compute.cpp"
    twice = "square_tile(0); square_tile(1);"  # the second is on a register that nothing packs
    compute.write_text(compute.read_text().replace("square_tile(0);", twice))
    flags = ["--probe", mine / "square.py", "--smallest", "--variant", "kernel"]
    result = CliRunner().invoke(app, ["compare", "main", *map(str, flags)], env={"COLUMNS": "500"})
    assert result.exit_code == 1 and "WORSE" in result.output and "vector" in result.output, result.output
