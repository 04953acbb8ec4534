"""The interface between a probe and the harness."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from tt_sceneseg.backends.base import Dtype, Layout
from tt_sceneseg.host.samples import Sample
from tt_sceneseg.reference.weights import Weights, load_weights

if TYPE_CHECKING:
    from tt_sceneseg.harness.trial import Trial

Limit = float | Mapping[str, float]  # one for all backends, or {"cpu": ..., "device": ...}
Method = TypeVar("Method", bound=Callable[..., Any])
SATURATION = 32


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

    def rng(self, *names: str) -> np.random.Generator:
        """A stream that depends on the seed and these names alone, so a case draws the same whatever else runs."""
        return np.random.default_rng([self.seed, *os.fsencode("/".join(names))])


@dataclass(frozen=True)
class Input:
    array: np.ndarray
    dtype: Dtype = "float32"
    layout: Layout = "tile"


class Edge(NamedTuple):
    arrays: Sequence[np.ndarray]
    gain: float = 1  # inputs this many times the usual size may have errors this many times the limit


@dataclass(frozen=True)
class Promise:
    max_abs_err: Limit | None = None
    max_rel_err: Limit | None = None
    times_stock: float | None = None
    floor: float = 0
    programs: int | None = None
    faster: bool = False
    predicted: bool = False
    expensive: bool = False
    has_kernels: bool = False  # a baseline that has fused kernels on purpose, because something else is compared


def variant(
    *,
    max_abs_err: Limit | None = None,
    max_rel_err: Limit | None = None,
    times_stock: float | None = None,
    floor: float = 0,
    programs: int | None = None,
    faster: bool = False,
    predicted: bool = False,
) -> Callable[[Method], Method]:
    """Mark a method `(self, backend) -> callable` as a variant, and say what it promises.

    Its error against float64 stays within `max_abs_err`, and within `max_rel_err` of the output range (1e-3 if neither
    is given), and within `times_stock` times the error of `stock` unless it is below `floor`. On a device it launches
    `programs` programs, is `faster` than `stock`, and returns what `Case.predict` does if it is `predicted`.
    """
    if max_abs_err is None and max_rel_err is None:
        max_rel_err = 1e-3

    def mark(method: Method) -> Method:
        method.__dict__["promise"] = Promise(max_abs_err, max_rel_err, times_stock, floor, programs, faster, predicted)
        return method

    return mark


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

    def reference(self, *arrays: Any) -> np.ndarray:
        """The right output, in float64."""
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
        return {
            name: Edge([make(array).astype(array.dtype) for array in arrays], gain if name == "saturating" else 1)
            for name, make in kinds.items()
        }

    def checks(self, trial: "Trial") -> Iterator[tuple[str, str | None]]:
        """Checks of the probe's own, each as its name and what is wrong, or None."""
        return iter(())

    def columns(self, trial: "Trial") -> dict[str, Any]:
        """Values for the optional result columns."""
        return {}

    def picture(self, trial: "Trial") -> np.ndarray | None:
        """A BGR image for the report."""
        return None

    def promises(self) -> dict[str, Promise]:
        """The variants, `stock` first. One that is overridden without the decorator keeps its promise."""
        found = {
            name: replace(member.promise, expensive=self.expensive)
            for kind in reversed(type(self).__mro__)
            for name, member in vars(kind).items()
            if isinstance(getattr(member, "promise", None), Promise) and getattr(self, name) is not None
        }
        return dict(sorted(found.items(), key=lambda item: item[0] != "stock"))
