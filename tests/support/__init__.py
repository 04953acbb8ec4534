"""What the tests share. The benchmarks use it too."""

from pathlib import Path

from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.probes.context import Context
from tt_sceneseg.reference.assets import find_weights

ROOT = Path(__file__).parent.parent.parent
DATA = ROOT / "tests" / "data"
PROBES = ROOT / "tests" / "probes"
EXAMPLES = ROOT / "examples"


def context_with(weights, backend, seed=0):
    """A probe's context with these weights and the shipped frame."""
    return Context(backend, seed, "bgr", find_weights(weights).path, load_samples([], "bgr"))


def seeded_context(backend, seed=0):
    return context_with("seeded", backend, seed)
