"""The `context` that a probe gets: the run's settings, and SceneSeg's weights and frames if it asks for them.

Every probe imports this module, so it imports the rest of SceneSeg only when that is asked for.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from tt_sceneseg.contract.context import ASKER, BaseContext

if TYPE_CHECKING:
    from tt_sceneseg.host.samples import Sample
    from tt_sceneseg.reference.parameters import Weights


class Context(BaseContext):
    """What a run was started with. Whatever is not given here is asked of the run when a probe first reads it."""

    def __init__(
        self,
        backend: str,
        seed: int,
        order: str | None = None,
        weights_path: Path | None = None,
        samples: "tuple[Sample, ...] | None" = None,
        scan_examples: int = 0,
    ) -> None:
        super().__init__(backend, seed)
        self.scan_examples = scan_examples
        self._order = order
        self._weights_path = weights_path
        self._samples = samples

    @property
    def order(self) -> str:
        """The order of the colour planes: `bgr` or `rgb`."""
        return self._order or ASKER.ask("channel order")

    @property
    def samples(self) -> "tuple[Sample, ...]":
        if self._samples is None:
            return ASKER.ask("samples")
        return self._samples

    @property
    def weights_path(self) -> Path:
        return self._weights_path or ASKER.ask("weights").path

    @property
    def weights(self) -> "Weights":
        from tt_sceneseg.reference.weights import load_weights

        return load_weights(self.weights_path)

    def ask_for_weights(self) -> None:
        """Have the run find and check the weights now. Called in `cases()`, it refuses a bad file before any case."""
        if self._weights_path is None:
            ASKER.ask("weights")
