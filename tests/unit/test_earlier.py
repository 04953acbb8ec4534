"""A flag that is given now goes before the earlier run's value, even if it is given its default."""

import pytest
import typer
from support.stored_runs import store
from typer.testing import CliRunner

from flows.common.parameters import as_flags
from tt_sceneseg.harness.earlier import Manifest, recall
from tt_sceneseg.harness.options import Options

# The inputs of the earlier run. None has its default value.
EARLIER = {
    "backend": "card",
    "device": 1,
    "weights": "seeded",
    "channel_order": "rgb",
    "retries": 3,
    "seed": 7,
    "scan": 5,
}


@pytest.fixture
def recalled(tmp_path):
    """Give the inputs that a command has when it names the earlier run, and has these further flags."""
    run_id = store(tmp_path, [{"status": "failed"}]).run_id
    Manifest(options=Options(**EARLIER), fingerprint={}).save(tmp_path / "runs" / run_id)
    app = typer.Typer()
    found = {}

    @app.command()
    @as_flags(Options.model_fields)
    def command(**flags):
        found.update(recall(Options.of(**flags)).options.model_dump(include=set(EARLIER)))

    def recalled(naming_flag, *flags):
        CliRunner().invoke(app, ["--results", str(tmp_path), naming_flag, run_id, *flags], catch_exceptions=False)
        return found

    return recalled


@pytest.mark.parametrize("naming_flag", ["--failed-in", "--resume"])
@pytest.mark.parametrize("name", EARLIER)
def test_a_flag_with_its_default_value_wins_and_the_other_inputs_are_taken_over(recalled, naming_flag, name):
    default = Options.model_fields[name].default
    assert recalled(naming_flag, f"--{name.replace('_', '-')}", str(default)) == EARLIER | {name: default}
