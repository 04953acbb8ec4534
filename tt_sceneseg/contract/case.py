"""The interface between a probe and the harness."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from tt_sceneseg.backends.base import Backend, Capture
from tt_sceneseg.contract.promise import Promise
from tt_sceneseg.hardware.formats import Dtype, Layout, Place, Tensor
from tt_sceneseg.hardware.target import Target, target_named
from tt_sceneseg.host.samples import Sample
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.reference.weights import load_weights

Verdicts = Iterator[tuple[str, str | bool | None]]
Outputs = Any  # an array, or a tuple of them
SATURATION = 32
# Further edges for float inputs: over sign, offset against spread, and scale.
WIDER: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "negative": lambda a: -np.abs(a),
    "positive": np.abs,
    "offset": lambda a: a + 32 * a.std(),
    "far offset": lambda a: a - 1024 * a.std(),
    "small": lambda a: a * 2.0**-12,
    "large": lambda a: a * 2.0**12,
}


@dataclass(frozen=True)
class Context:
    """What a run was started with."""

    backend: str
    seed: int
    order: str
    weights_path: Path
    samples: tuple[Sample, ...]
    scan_examples: int = 0

    @property
    def weights(self) -> Weights:
        return load_weights(self.weights_path)

    @property
    def simulated(self) -> bool:
        return target_named(self.backend).simulated

    def rng(self, *names: str) -> np.random.Generator:
        """A stream that depends on the seed and these names alone, so a case draws the same whatever else runs."""
        return np.random.default_rng([self.seed, *os.fsencode("/".join(names))])


@dataclass(frozen=True)
class Input:
    array: np.ndarray
    dtype: Dtype = "float32"
    layout: Layout = "tile"
    memory: Place = "dram"
    in_place: bool = False  # the call updates it, and returns it as an output


class Edge(NamedTuple):
    arrays: Sequence[np.ndarray]
    gain: float = 1  # inputs this many times the usual size may have errors this many times the limit
    lenient: bool = False  # a variant fails it only where stock, or else float32 arithmetic, copes with it


class Trial(Protocol):
    """One variant of one case on a backend, as a probe's own checks see it."""

    variant: str
    backend: Backend
    target: Target
    arrays: list[np.ndarray]
    tensors: list[Tensor]

    @property
    def output(self) -> Outputs: ...
    @property
    def reference(self) -> Outputs: ...
    @property
    def capture(self) -> Capture | None: ...
    def call(self, *tensors: Tensor) -> Tensor: ...
    def error_problem(self, output: np.ndarray, reference: np.ndarray) -> str | None: ...
    def bits_problem(self, tensor: Tensor) -> str | None: ...
    def trace_problem(self, calls: int = 2) -> str | None: ...
    def problem_of(self, case: "Case") -> str | None:
        """What accuracy and its own checks find in the same variant of another case."""


class Case:
    """One thing to compare. Making one must be cheap: do the work in the methods, which run in the worker."""

    id: str
    smallest: bool = False  # runs first, under the watcher, and the others only if it passes
    expensive: bool = False  # gets accuracy, one repeat and timing
    sample: Sample | None = None
    output_hw: tuple[int, int] | None = None  # if the output's rows are the pixels of an image

    def inputs(self, rng: np.random.Generator) -> Sequence[Input | np.ndarray]:
        """One for each argument of a variant's callable. A bare array goes up as float32 tiles."""
        raise NotImplementedError(f"{type(self).__name__} has no inputs(rng) method")

    def reference(self, *arrays: Any) -> Outputs:
        """The right output, in float64. A tuple, if the variants return several."""
        raise NotImplementedError(f"{type(self).__name__} has no reference(...) method")

    def predict(self, *arrays: Any) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """What the device returns, and optionally a bound for each element on the effect of rounded intermediates."""
        raise NotImplementedError(f"{type(self).__name__} promises a prediction, and has no predict(...) method")

    def edges(self, arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
        """Extreme inputs, made from the usual ones. Override this where the layer is not defined for them."""
        kinds: dict[str, Callable[[np.ndarray], np.ndarray]] = {
            "black": np.zeros_like,
            "white": lambda a: np.full_like(a, 255 if a.dtype == np.uint8 else np.abs(a).mean()),
            "saturating": lambda a: (a > a.mean()) * 255 if a.dtype == np.uint8 else a * SATURATION,
            "tiny": lambda a: a & 1 if a.dtype.kind in "iu" else a * 2.0**-60,
        }
        gain = SATURATION if any(array.dtype != np.uint8 for array in arrays) else 1
        edges = {
            name: Edge([make(array).astype(array.dtype) for array in arrays], gain if name == "saturating" else 1)
            for name, make in kinds.items()
        }
        for name, make in WIDER.items() if any(array.dtype.kind == "f" for array in arrays) else ():
            edges[name] = Edge([make(array) if array.dtype.kind == "f" else array for array in arrays], lenient=True)
        return edges

    def checks(self, trial: Trial) -> Verdicts:
        """Checks of the probe's own, each as its name and its verdict: None or True, else False or what is wrong."""
        return iter(())

    def columns(self, trial: Trial) -> dict[str, Any]:
        """More result columns: numbers, texts, booleans or lists of numbers."""
        return {}

    def picture(self, trial: Trial) -> np.ndarray | None:
        """A BGR image for the report."""
        return None

    def promises(self) -> dict[str, Promise]:
        """The variants, `stock` first. One that is overridden without the decorator keeps its promise."""
        found = {
            name: replace(member.promise, expensive=self.expensive or member.promise.expensive)
            for kind in reversed(type(self).__mro__)
            for name, member in vars(kind).items()
            if isinstance(getattr(member, "promise", None), Promise) and getattr(self, name) is not None
        }
        ordered = sorted(found.items(), key=lambda item: item[0] != "stock")
        return {setting: each for name, promise in ordered for setting, each in promise.settings(name).items()}
