"""Cases measured in this process, with no worker."""

import gc

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.hardware.target import target_named
from tt_sceneseg.worker import measure
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.messages import Measurement
from tt_sceneseg.worker.trial import Trial


def trials(context, case, *variants, backend=None):
    """Set up these variants of the case, or else all of them. They have their inputs and references in common."""
    data = CaseData(context, case)
    target = target_named(context.backend)
    return {name: Trial(target, backend or TorchBackend(), data, name) for name in variants or case.promises()}


def examine(context, case, *variants, backend=None):
    """Run every check on these variants of the case, or else on all of them."""
    gc.freeze()  # as in the worker: the memory check need not walk the modules
    found = trials(context, case, *variants, backend=backend)
    return {name: sum(measure.examine(trial), Measurement()) for name, trial in found.items()}
