"""The interface between a probe and the harness: a case, its inputs, and what its own checks can see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from tt_sceneseg.backends.base import Backend, Capture
from tt_sceneseg.contract.edge_inputs import Edge, usual_edges
from tt_sceneseg.contract.promise import Flag, Promise
from tt_sceneseg.hardware.formats import Dtype, Layout, Place, Tensor
from tt_sceneseg.hardware.target import Target

Verdicts = Iterator[tuple[str, str | bool | None]]
Outputs = Any  # an array, or a tuple of them
ShownAs = Literal["mask", "block"]


@dataclass(frozen=True)
class Input:
    """An array, and the form in which it goes to the device."""

    array: np.ndarray
    dtype: Dtype = "float32"
    layout: Layout = "tile"
    memory: Place = "dram"
    in_place: bool = False  # the call updates it, and returns it as an output


class Trial(Protocol):
    """One variant of one case on a backend, as a probe's own checks see it.

    A method with `problem` in its name returns what is wrong, or None.
    """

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
    """One shape and set of inputs, with its right answer and the variants that compute it.

    Making one must be cheap: do the work in the methods, which run in the worker.
    """

    id: str
    smallest: bool = False  # it runs first, under the watcher, and the others only if it passes
    expensive: bool = False  # it gets only the checks that need few calls, and timing
    takes_hours: bool = False  # it runs only if `--case` gives its whole id, and each variant is called only once
    on_host: bool = False  # its variants take and return torch's tensors, and are timed whole by the host's clock
    timed: Flag = True  # where it is false, none of its variants is timed
    sample: Any = None  # the one of `context.samples` that it is made from
    output_hw: tuple[int, int] | None = None  # if the output's rows are the pixels of an image
    shown_as: ShownAs | None = None  # the report shows a mask's picture, and ranks the blocks by their time

    def inputs(self, rng: np.random.Generator) -> Sequence[Input | np.ndarray]:
        """Give an input for each argument of a variant's callable. A bare array goes up as float32 tiles."""
        raise NotImplementedError(f"{type(self).__name__} has no inputs(rng) method")

    def reference(self, *arrays: Any) -> Outputs:
        """Give the right output, in float64. It is a tuple if the variants return several."""
        raise NotImplementedError(f"{type(self).__name__} has no reference(...) method")

    def predict(self, *arrays: Any) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Give what the device returns, and optionally a bound for each element on what rounding may add to it."""
        raise NotImplementedError(f"{type(self).__name__} promises a prediction, and has no predict(...) method")

    def edges(self, arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
        """Make extreme inputs from the usual ones. Override this where the layer is not defined for them."""
        return usual_edges(arrays)

    def checks(self, trial: Trial) -> Verdicts:
        """Yield the probe's own checks, each as its name and its verdict: None or True, else False or what is wrong."""
        return iter(())

    def columns(self, trial: Trial) -> dict[str, Any]:
        """Give more result columns: numbers, texts, booleans or lists of numbers."""
        return {}

    def picture(self, trial: Trial) -> np.ndarray | None:
        """Give a BGR image for the report."""
        return None

    def promises(self) -> dict[str, Promise]:
        """What each variant promises, `stock` first. Each setting of a sweep is a variant."""
        declared = self._declared()
        settings: dict[str, Promise] = {}
        for name in sorted(declared, key=lambda name: name != "stock"):
            promise = declared[name]
            promise = replace(promise, expensive=self.expensive or promise.expensive)
            if promise.timed is True:
                promise = replace(promise, timed=self.timed)
            settings |= promise.settings(name)
        return settings

    def _declared(self) -> dict[str, Promise]:
        """The methods that are marked `@variant`, by name.

        One that a subclass overrides without the decorator keeps its promise. One that it sets to None is gone.
        """
        declared = {}
        for ancestor in reversed(type(self).__mro__):
            for name, member in vars(ancestor).items():
                promise = getattr(member, "promise", None)
                if isinstance(promise, Promise) and getattr(self, name) is not None:
                    declared[name] = promise
        return declared
