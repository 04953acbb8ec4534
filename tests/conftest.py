import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

# Before anything imports Prefect or the hub client: no test may see the user's profile, weights, locks or device.
os.environ.setdefault("TESTS_TTSIM", os.environ.pop("TT_METAL_SIMULATOR", ""))
_scratch = tempfile.TemporaryDirectory(prefix="tt-sceneseg-tests-")
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "TT_SCENESEG_", "TT_METAL_SIMULATOR"))]:
    del os.environ[_name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of the many workers would compile the package again
os.environ.update(
    TT_SCENESEG_HOME=f"{_scratch.name}/home",
    TT_SCENESEG_LOCKS=f"{_scratch.name}/locks",
    PREFECT_HOME=f"{_scratch.name}/prefect",
    HF_HOME=f"{_scratch.name}/hub",
    HF_HUB_OFFLINE="1",
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    OMP_NUM_THREADS="1",
)
hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    usable = Path(os.environ["TESTS_TTSIM"]).is_file() and importlib.util.find_spec("ttnn")
    if item.get_closest_marker("ttsim") and not usable:
        pytest.skip("needs ttnn, and TT_METAL_SIMULATOR naming libttsim.so")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the shared test material beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def context():
    from support import seeded_context

    return seeded_context("cpu")


@pytest.fixture(scope="session")
def examine():
    """Every check on each variant of a case, in this process."""
    from support.in_process import examine

    return examine


@pytest.fixture(scope="session")
def api(context):
    """A real Prefect server, as a user would have configured."""
    from flows.server.own_server import Server

    before, server = dict(os.environ), Server(record_only=True)
    with server.running():
        server.wait()
        os.environ.clear()
        os.environ.update(before)
        yield server.url
        from flows.cli.once import send_events

        send_events()


@pytest.fixture
def night(context, tmp_path):
    """A run with real workers and no Prefect. Gives its exit status and its two tables."""
    from flows.cli import direct
    from tt_sceneseg.harness.options import Options
    from tt_sceneseg.results import load

    def night(*probes, **options):
        results = tmp_path / "results"
        options = {"backend": "cpu", "weights": "seeded", **options}
        if probes:  # an empty list that is given would go before the probes of an earlier run
            options["probe"] = list(map(str, probes))
        status = direct.run(Options.of(results=str(results), **options))
        run_id = options.get("resume") or load(results)["run_id"].iloc[-1]
        rows = load(results, run_id=run_id).set_index(["case", "variant"])
        return status, rows, load(results, run_id=run_id, table="attempts")

    return night


@pytest.fixture(scope="session")
def trained():
    """A context with the weights `imagenet`. Only the process that downloads them may reach the hub."""
    download = "from tt_sceneseg.reference.assets import imagenet_checkpoint; imagenet_checkpoint()"
    online = os.environ | {"HF_HUB_OFFLINE": "0"}
    done = subprocess.run([sys.executable, "-c", download], env=online, capture_output=True, text=True)
    if "InputError" in done.stderr:
        pytest.skip(done.stderr.strip().rpartition("InputError: ")[2])
    assert done.returncode == 0, done.stderr

    from support import context_with

    return context_with("imagenet", "cpu")


@pytest.fixture(scope="session")
def photographs(shared):
    return sorted(path for path in (shared / "frames").iterdir() if path.suffix in (".png", ".jpg"))
