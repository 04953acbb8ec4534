"""A case with what its variants have in common: the inputs, and the reference's answers to them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Case, Input, Outputs
from tt_sceneseg.contract.context import BaseContext
from tt_sceneseg.contract.edge_inputs import Edge
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Blame

USUAL, NEW = "inputs", "new inputs"  # the names of two draws, and of the reference's answers to them


class CaseData:
    """Draws a case's inputs, and computes the reference for each set of them once."""

    def __init__(self, context: BaseContext, case: Case, announcer: Announcer | None = None) -> None:
        self.context = context
        self.case = case
        self.announcer = announcer or Announcer()
        self._answers: dict[str, Outputs] = {}
        self.inputs = self._draw(USUAL)
        # The errors of float32 arithmetic, by the name of the answer, and by how far its inputs were nudged.
        self.float32_errors: dict[tuple[str, float], np.ndarray] = {}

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
    def edges(self) -> dict[str, Edge]:
        """The case's extreme inputs, rounded to the types of its usual ones."""
        with self.announcer.blaming(Blame.PROBE, "edges()"):
            given = self.case.edges([spec.array.copy() for spec in self.inputs])
            edges = {name: edge._replace(arrays=self._stored(edge.arrays)) for name, edge in given.items()}
            if not all(math.isfinite(edge.gain) for edge in edges.values()):
                raise ProbeError("edges() returned a gain that is not finite, so it would prove nothing")
        return edges

    def _stored(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """These arrays, rounded to the types of the inputs that they stand for."""
        pairs = zip(self.inputs, arrays, strict=True)
        return [_as_stored(replace(spec, array=array)).array for spec, array in pairs]

    def answer(self, name: str, arrays: Sequence[np.ndarray]) -> Outputs:
        """The reference for these arrays, which is kept under this name."""
        if name not in self._answers:
            with self.announcer.blaming(Blame.PROBE, "reference()"):
                answer = self.reference(arrays)
                if name == USUAL and not all(np.isfinite(part).any() for part in parts(answer)):
                    raise ProbeError("reference() returned no finite value, so it would prove nothing")
            self._answers[name] = answer
        return self._answers[name]

    def reference(self, arrays: Sequence[np.ndarray]) -> Outputs:
        """Call the case's reference on copies, which it may write to. Its answer is made float64."""
        with np.errstate(all="ignore"):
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
