"""Holding a device to the error that the host predicts for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends import emulating
from tt_sceneseg.backends.emulated import EmulatedBackend
from tt_sceneseg.contract.case import Case, Trial, Verdicts
from tt_sceneseg.worker import deviation

WORST_VALUE = 2  # the largest error is one draw, so it gets this many times the RMS error's multiple


class Emulated(Case):
    """On a device, each variant also runs in torch with the device's rounding. That gives the error to expect."""

    times_predicted: float

    @cached_property
    def _emulations(self) -> dict[str, np.ndarray]:
        return {}

    def emulated(self, trial: Trial) -> np.ndarray:
        if trial.variant not in self._emulations:
            self._emulations[trial.variant] = self.emulate(trial.variant, trial.arrays)
        return self._emulations[trial.variant]

    def emulate(self, variant: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
        with emulating(host := EmulatedBackend()):
            call: Callable = getattr(self, variant)(host)
            return host.download(call(*map(torch.tensor, arrays)))

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if not trial.target.on_device:
            return
        found, predicted = (deviation.errors(each, trial.reference) for each in (trial.output, self.emulated(trial)))
        for name, times in {"rms_err": self.times_predicted, "max_abs_err": WORST_VALUE * self.times_predicted}.items():
            ours, expected = found[name] or 0, predicted[name] or 0
            problem = f"{name} {ours:.3g} is over {times:g} times the predicted {expected:.3g}"
            yield "predicted_error", None if ours <= times * expected else problem

    def columns(self, trial: Trial) -> dict[str, Any]:
        if not trial.target.on_device:
            return super().columns(trial)
        return super().columns(trial) | {
            "expected_rms_err": deviation.errors(self.emulated(trial), trial.reference)["rms_err"]
        }
