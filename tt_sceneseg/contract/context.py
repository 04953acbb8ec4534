"""What a probe is told of its run, and what it can ask the run for.

Weights and frames are supplies. The run finds one only when a probe asks for it, and only that probe's rows then
depend on it. The harness passes supplies on, and knows no more of them than this module says.
"""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from tt_sceneseg.hardware.target import target_named
from tt_sceneseg.system.errors import ProbeError

Supply = Literal["weights", "samples", "channel order"]


class FoundWeights(NamedTuple):
    """The supply `weights`."""

    path: Path
    source: str  # `file`, `hub`, `seeded` or `imagenet`
    sha256: str


class NamedSample(Protocol):
    """One frame of the supply `samples`."""

    @property
    def name(self) -> str: ...
    @property
    def sha256(self) -> str: ...


class BaseContext:
    """The part of a probe's `context` that no model is needed for."""

    def __init__(self, backend: str, seed: int) -> None:
        self.backend = backend
        self.seed = seed

    @property
    def simulated(self) -> bool:
        return target_named(self.backend).simulated

    def rng(self, *names: str) -> np.random.Generator:
        """A stream that depends on the seed and these names alone, so a case draws the same whatever else runs."""
        return np.random.default_rng([self.seed, *os.fsencode("/".join(names))])

    def report(self, progress: str) -> None:
        """Tell the user how far a long call has come. Its time limit then starts again."""
        ASKER.tell_run(progress)


class Asker:
    """Asks the run for each supply once. A process has one, which a worker connects to its run."""

    def __init__(self) -> None:
        self._ask_run: Callable[[Supply], Any] | None = None
        self.tell_run: Callable[[str], None] = lambda progress: None
        self._answers: dict[Supply, Any] = {}
        self._lock = threading.Lock()  # a probe may ask from threads of its own

    def connect(self, ask_run: Callable[[Supply], Any]) -> None:
        """Start afresh for the next probe, so that the run hears what that one asks for."""
        self._ask_run = ask_run
        self._answers = {}

    def ask(self, supply: Supply) -> Any:
        if self._ask_run is None:
            raise ProbeError(f"this context was given no {supply}, and there is no run to ask")
        with self._lock:
            if supply not in self._answers:
                self._answers[supply] = self._ask_run(supply)
            return self._answers[supply]


ASKER = Asker()
