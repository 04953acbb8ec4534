"""The weights and frames of one run. Each is found when a probe first asks for it, and not before."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tt_sceneseg.contract.context import BaseContext, FoundWeights, NamedSample, Supply
from tt_sceneseg.harness.options import Options


@dataclass(frozen=True)
class Supplier:
    """All that the harness needs from a model. Whoever starts a run hands it one."""

    context: Callable[[str, Options], BaseContext]  # for the probes, from the backend's name and the options
    weights: Callable[[str], FoundWeights]  # from `--weights`
    samples: Callable[[Sequence[str], str], Sequence[NamedSample]]  # from `--samples` and `--channel-order`


class Supplies:
    """What a run has found so far, and which probe asked for what."""

    def __init__(self, supplier: Supplier, backend: str, options: Options) -> None:
        self.context = supplier.context(backend, options)
        self.weights: FoundWeights | None = None
        self.samples: Sequence[NamedSample] | None = None
        self._supplier = supplier
        self._options = options
        self._asked: dict[str, set[Supply]] = {}  # by probe
        self._lock = threading.Lock()  # the cards of a split night ask from threads

    def get(self, supply: Supply) -> Any:
        """Find the supply, unless that has been done."""
        options = self._options
        with self._lock:
            if supply == "weights":
                self.weights = self.weights or self._supplier.weights(options.weights)
                return self.weights
            if supply == "samples":
                self.samples = self.samples or self._supplier.samples(options.samples, options.channel_order)
                return self.samples
            return options.channel_order

    def give(self, probe: str, supply: Supply) -> Any:
        """Answer a probe. From now on its rows depend on the supply."""
        value = self.get(supply)
        self._asked.setdefault(probe, set()).add(supply)
        return value

    def labels(self, probe: str) -> dict[str, str]:
        """The result columns that say what this probe was given. Its history is kept apart by them."""
        asked = self._asked.get(probe)
        if not asked:
            return {}
        labels: dict[str, str] = {"channel_order": self._options.channel_order}
        if self.weights and "weights" in asked:
            labels["weights_hash"] = self.weights.sha256
            labels["weights_source"] = self.weights.source
        return labels

    def hashes(self) -> dict[Supply, Any]:
        """What identifies each supply that has been found."""
        hashes: dict[Supply, Any] = {}
        if self.weights:
            hashes["weights"] = self.weights.sha256
        if self.samples:
            hashes["samples"] = [sample.sha256 for sample in self.samples]
        return hashes
