"""How the harness gets SceneSeg's weights and frames, for the probes that ask for them.

The imports are late, so that a run whose probes ask for nothing loads nothing of SceneSeg.
"""

from collections.abc import Sequence

from tt_sceneseg.contract.context import FoundWeights, NamedSample
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.supplies import Supplier
from tt_sceneseg.probes.context import Context


def context_for(backend: str, options: Options) -> Context:
    return Context(backend, options.seed, scan_examples=options.scan)


def checked_weights(choice: str) -> FoundWeights:
    """Find the weights that `--weights` names, and refuse a file that is not SceneSeg's."""
    from tt_sceneseg.reference.assets import NOTICES, find_weights
    from tt_sceneseg.reference.weights import load_weights, weights_hash

    weights = find_weights(choice)
    if weights.source not in NOTICES:  # we wrote the stand-ins ourselves
        load_weights(weights.path)
    return FoundWeights(weights.path, weights.source, weights_hash(weights.path))


def which_weights(weights: FoundWeights) -> str:
    """Tell the user which weights are used."""
    from tt_sceneseg.reference.assets import NOTICES

    return NOTICES.get(weights.source, f"Using the weights in {weights.path}.")


def decoded_samples(sources: Sequence[str], channel_order: str) -> Sequence[NamedSample]:
    from tt_sceneseg.host.samples import load_samples

    return load_samples(sources, channel_order)


SCENESEG = Supplier(context_for, checked_weights, decoded_samples)
