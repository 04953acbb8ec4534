"""A case with what its variants have in common: the inputs, and the reference's answers to them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Case, Input, Outputs
from tt_sceneseg.contract.context import BaseContext
from tt_sceneseg.contract.edge_inputs import Edge, Indices, is_scaled_as_usual, non_finite_edges
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.indices import OnError, find_indices
from tt_sceneseg.worker.messages import Blame

USUAL, NEW = "inputs", "new inputs"  # the names of two draws, and of the reference's answers to them


class CaseData:
    """Draws a case's inputs, and computes the reference for each set of them once."""

    def __init__(self, context: BaseContext, case: Case, announcer: Announcer | None = None) -> None:
        self.context = context
        self.case = case
        self.announcer = announcer or Announcer()
        self._answers: dict[str, Outputs] = {}
        self._undefined: set[str] = set()  # the names of inputs on which the reference has raised
        self.inputs = self._draw(USUAL)
        self.arrays = [spec.array for spec in self.inputs]
        # The errors of float32 arithmetic, by the answer's name, how far its inputs were nudged, and the output types.
        self.float32_errors: dict[tuple[str, float, tuple[str, ...]], np.ndarray] = {}

    @cached_property
    def new_arrays(self) -> list[np.ndarray]:
        """Other data of the same kind. An input that does not come from the generator is turned back to front."""
        arrays = []
        for usual, new in zip(self.inputs, self._draw(NEW), strict=True):
            if np.array_equal(usual.array, new.array):
                arrays.append(np.flip(usual.array).copy())
            else:
                arrays.append(new.array)
        return arrays

    @cached_property
    def indices(self) -> set[int]:
        """The positions of the inputs that hold indices, counts or shifts."""
        with self.announcer.blaming(Blame.PROBE, "reference() on other whole numbers, for the edges"):
            return find_indices(self.reference, self.arrays, self.answer(USUAL, self.arrays))

    @cached_property
    def edges(self) -> dict[str, Edge]:
        """The case's extreme inputs, rounded to the types of its usual ones."""
        given = self._given_edges
        with self.announcer.blaming(Blame.PROBE, "edges()"):
            return {name: edge._replace(arrays=self.stored(edge.arrays)) for name, edge in given.items()}

    @cached_property
    def scalable(self) -> list[int]:
        """The positions of the inputs that may take any magnitude."""
        return [
            index
            for index, array in enumerate(self.arrays)
            if index not in self.indices and is_scaled_as_usual(self._given_edges, index, array)
        ]

    @cached_property
    def non_finite_edges(self) -> dict[str, Edge]:
        """Inputs with NaN or infinity, in those that can hold them."""
        floats = [index for index, spec in enumerate(self.inputs) if spec.dtype in ("float32", "bfloat16")]
        return non_finite_edges(self.arrays, [index for index in floats if index not in self.indices])

    @cached_property
    def _given_edges(self) -> dict[str, Edge]:
        copies = [
            array.copy().view(Indices) if index in self.indices else array.copy()
            for index, array in enumerate(self.arrays)
        ]
        with self.announcer.blaming(Blame.PROBE, "edges()"):
            given = self.case.edges(copies)
            if not all(math.isfinite(edge.gain) for edge in given.values()):
                raise ProbeError("edges() returned a gain that is not finite, so it would prove nothing")
        return given

    def stored(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """These arrays, rounded to the types of the inputs that they stand for."""
        pairs = zip(self.inputs, arrays, strict=True)
        return [_as_stored(replace(spec, array=array)).array for spec, array in pairs]

    def answer(self, name: str, arrays: Sequence[np.ndarray]) -> Outputs:
        """The reference for these arrays, which is kept under this name. An error on an edge gives the name too."""
        if name not in self._answers:
            activity = "reference()" if name in (USUAL, NEW) else f"reference() on {name}, for the edges"
            with self.announcer.blaming(Blame.PROBE, activity):
                answer = self.reference(arrays)
                if name == USUAL and not all(np.isfinite(part).any() for part in parts(answer)):
                    raise ProbeError("reference() returned no finite value, so it would prove nothing")
            self._answers[name] = answer
        return self._answers[name]

    def answer_if_defined(self, name: str, arrays: Sequence[np.ndarray]) -> Outputs | None:
        """The same, or None if the reference raises. The probe never asked for these inputs, so that is no fault."""
        if name in self._undefined:
            return None
        activity = self.announcer.activity
        try:
            return self.answer(name, arrays)
        except MemoryError:  # says nothing of the layer
            raise
        except Exception:
            self.announcer.enter(activity)
            self._undefined.add(name)
            return None

    def reference(self, arrays: Sequence[np.ndarray], on_division_by_zero: OnError = "ignore") -> Outputs:
        """Call the case's reference on copies, which it may write to. Its answer is made float64."""
        with np.errstate(all="ignore", divide=on_division_by_zero):
            answer = self.case.reference(*(array.copy() for array in arrays))
        is_several = isinstance(answer, tuple) and len(answer) > 1 and all(np.ndim(part) for part in answer)
        if is_several:
            return tuple(np.asarray(part, np.float64) for part in answer)
        return np.asarray(answer, np.float64)

    def _draw(self, name: str) -> list[Input]:
        with self.announcer.blaming(Blame.PROBE, "inputs()"):
            drawn = self.case.inputs(self.context.rng(self.case.id, name))
            if isinstance(drawn, np.ndarray | Input):
                drawn = [drawn]
            inputs = [given if isinstance(given, Input) else Input(given) for given in drawn]
            return [_as_stored(given) for given in inputs]


def _as_stored(given: Input) -> Input:
    """The input with the values that the device will hold, so that the reference sees the same."""
    if given.dtype in ("bfloat16", "bfloat8_b"):
        host = TorchBackend()
        rounded = host.upload(np.asarray(given.array, np.float32), given.dtype)
        return replace(given, array=host.download(rounded))
    return replace(given, array=np.asarray(given.array, given.dtype))
