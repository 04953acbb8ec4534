import importlib.util
import os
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
    from common import context

    return context("cpu")


@pytest.fixture(scope="session")
def examine():
    """Every check on each variant of a case, in this process."""
    import gc

    from tt_sceneseg.backends.torch_cpu import TorchBackend
    from tt_sceneseg.harness import measure
    from tt_sceneseg.harness.trial import Subject, Trial

    def examine(context, case, *variants):
        gc.freeze()
        subject = Subject(context, case)
        return {
            name: measure.examine(Trial(TorchBackend(), subject, name), print) for name in variants or case.promises()
        }

    return examine


@pytest.fixture(scope="session")
def api(context):
    """A real Prefect server, as a user would have configured."""
    from flows.server import Server

    before, server = dict(os.environ), Server(record_only=True)
    with server.running():
        server.wait()
        os.environ.clear()
        os.environ.update(before)
        yield server.url
        from flows.once import send_events

        send_events()


@pytest.fixture
def night(api, tmp_path):
    """Run the flow in this process, with a real worker. Gives its exit status and its two tables."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from flows.nightly import NightFailed, nightly
    from tt_sceneseg.results import load

    def night(*probes, **parameters):
        results = tmp_path / "results"
        parameters = {"backend": "cpu", "weights": "seeded", "probe": list(map(str, probes)), **parameters}
        with temporary_settings({PREFECT_API_URL: api}):
            state = nightly(results=str(results), return_state=True, **parameters)
        outcome = state.result(raise_on_failure=False)
        assert isinstance(outcome, str | NightFailed), outcome
        assert state.is_failed() == isinstance(outcome, NightFailed)
        run_id = load(results)["run_id"].iloc[-1]
        rows = load(results, run_id=run_id).set_index(["case", "variant"])
        return getattr(outcome, "exit_status", 0), rows, load(results, run_id=run_id, table="attempts")

    return night
