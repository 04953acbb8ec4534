"""A case with what its variants share: the inputs, and the reference's answers to them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Case, Context, Input, Outputs
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.messages import Blame


class CaseData:
    def __init__(self, context: Context, case: Case, progress: Announcer | None = None) -> None:
        self.context, self.case, self.progress = context, case, progress or Announcer()
        self._answers: dict[str, Outputs] = {}
        self.inputs = self._draw("inputs")

    def _draw(self, stream: str) -> list[Input]:
        with self.progress.blaming(Blame.PROBE, "inputs()"):
            drawn = self.case.inputs(self.context.rng(self.case.id, stream))
            if isinstance(drawn, np.ndarray | Input):
                drawn = [drawn]
            return [_as_stored(each if isinstance(each, Input) else Input(each)) for each in drawn]

    @cached_property
    def new_arrays(self) -> list[np.ndarray]:
        """Other data of the same kind. An input that does not come from the generator is turned back to front."""
        pairs = zip(self.inputs, self._draw("new inputs"), strict=True)
        return [np.flip(old.array).copy() if np.array_equal(old.array, new.array) else new.array for old, new in pairs]

    def stored(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [_as_stored(replace(spec, array=array)).array for spec, array in zip(self.inputs, arrays, strict=True)]

    def answer(self, name: str, arrays: Sequence[np.ndarray]) -> Outputs:
        if name not in self._answers:
            with self.progress.blaming(Blame.PROBE, "reference()"):
                self._answers[name] = self.reference(arrays)
                if name == "inputs" and not all(
                    np.isfinite(each).any() for each in deviation.parts(self._answers[name])
                ):
                    del self._answers[name]
                    raise ProbeError("reference() returned no finite value, so it would prove nothing")
        return self._answers[name]

    def reference(self, arrays: Sequence[np.ndarray]) -> Outputs:
        with np.errstate(all="ignore"):
            answer = self.case.reference(*(array.copy() for array in arrays))
        several = isinstance(answer, tuple) and len(answer) > 1 and all(np.ndim(each) for each in answer)
        return tuple(np.asarray(each, np.float64) for each in answer) if several else np.asarray(answer, np.float64)


def _as_stored(given: Input) -> Input:
    """The values that the device will hold, so that the reference sees the same."""
    if given.dtype in ("bfloat16", "bfloat8_b"):
        host = TorchBackend()
        return replace(given, array=host.download(host.upload(np.asarray(given.array, np.float32), given.dtype)))
    return replace(given, array=np.asarray(given.array, given.dtype))
