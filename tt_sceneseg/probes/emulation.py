"""Holds a device to the error that the host predicts for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends import emulating
from tt_sceneseg.backends.emulated import EmulatedBackend
from tt_sceneseg.contract.case import Case, Trial, Verdicts
from tt_sceneseg.worker import deviation

# The value of `timed` for a form that on `cpu` only emulates a device's rounding. That time would say nothing.
ONLY_ON_A_DEVICE = {"cpu": False, "device": True}

# The largest error is a single draw, so its limit is this many times as loose as that of the RMS error.
LARGEST_ERROR_SLACK = 2


class Emulated(Case):
    """A case whose variants, on a device, also run in torch with the device's rounding to give the error to expect."""

    times_predicted: float  # the device's RMS error may be this many times the emulation's

    @cached_property
    def _emulations(self) -> dict[str, np.ndarray]:
        return {}

    def emulated(self, trial: Trial) -> np.ndarray:
        """Give the emulated output of the trial's variant. It is computed once."""
        if trial.variant not in self._emulations:
            self._emulations[trial.variant] = self.emulate(trial.variant, trial.arrays)
        return self._emulations[trial.variant]

    def emulate(self, variant: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Run a variant on the host with a device's rounding."""
        host = EmulatedBackend()
        with emulating(host):
            call: Callable = getattr(self, variant)(host)
            tensors = [torch.tensor(array) for array in arrays]
            return host.download(call(*tensors))

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if not trial.target.on_device:
            return
        measured = deviation.errors(trial.output, trial.reference)
        predicted = deviation.errors(self.emulated(trial), trial.reference)
        multiples = {"rms_err": self.times_predicted, "max_abs_err": LARGEST_ERROR_SLACK * self.times_predicted}
        for name, multiple in multiples.items():
            error = measured[name] or 0
            expected = predicted[name] or 0
            problem = f"{name} {error:.3g} is over {multiple:g} times the predicted {expected:.3g}"
            yield "predicted_error", None if error <= multiple * expected else problem

    def columns(self, trial: Trial) -> dict[str, Any]:
        columns = super().columns(trial)
        if not trial.target.on_device:
            return columns
        predicted = deviation.errors(self.emulated(trial), trial.reference)
        return columns | {"expected_rms_err": predicted["rms_err"]}
