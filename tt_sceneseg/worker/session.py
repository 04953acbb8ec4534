"""A worker's open device, and the case that it is working on."""

import gc
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Case
from tt_sceneseg.contract.context import BaseContext
from tt_sceneseg.hardware import device
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.program import launches
from tt_sceneseg.program.instrument.builds import LineNamer
from tt_sceneseg.program.memory import grid_of
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import loader, measure, timer
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.messages import Activity, Blame, Job, Measurement, Probe, Request, Step
from tt_sceneseg.worker.trial import Trial


class Session:
    """Opens the device, and carries out the run's requests on it."""

    def __init__(self, target: Target, context: BaseContext, watcher: bool, announcer: Announcer) -> None:
        self.target = target
        self.context = context
        self.announcer = announcer
        self._waiting: dict[Probe, dict[str, Case]] = {}  # a case leaves as it starts, so that its tensors are freed
        self._current: tuple[str, CaseData] | None = None  # by the name of its job
        self._watched: dict[str, CaseData] = {}  # smallest cases between their two steps, with their references
        self._trials: dict[str, Trial] = {}  # of the current case, by variant
        self._device: Any = None
        self._launch_time = 0.0
        self._forgets_probes = False
        torch.set_grad_enabled(False)
        self.backend: Backend
        if target.on_device:
            self._device = device.open_unlocked(target)
            from tt_sceneseg.backends.ttnn_device import TtnnBackend  # ttnn is optional

            self.backend = TtnnBackend(self._device)
            launches.wrap_generic_op()  # before a probe can import it by its name
            if watcher:
                launches.intercept_from_now_on(LineNamer(Path.cwd()))
        else:
            self.backend = TorchBackend()
            self.prove_healthy()

    @property
    def facts(self) -> dict[str, str]:
        """The result columns that only an open device can give."""
        if self._device is None:
            return {"arch": os.uname().machine}
        width, height = grid_of(self._device)
        return {"arch": self._device.arch().name.lower(), "grid": f"{width}x{height}"}

    def prove_healthy(self) -> None:
        """Compute a small product of whole numbers. It is exact, so only a sick device can get it wrong."""
        left, right = np.random.default_rng(0).integers(-3, 4, (2, TILE, TILE)).astype(np.float32)
        product = self.backend.linear(self.backend.upload(left), self.backend.upload(right))
        if not np.array_equal(self.backend.download(product), left @ right):
            raise RuntimeError("the device got a 32 x 32 product wrong")

    def serve(self, request: Request) -> Iterator[Measurement]:
        """Check one variant, or time several."""
        data = self.data_of(request.job)
        if request.step is Step.TIMING:
            yield from self._time(request, data)
            return
        # On `cpu` this worker also runs the case's next step, so it keeps the references. On a device it keeps
        # nothing, since a case may hold device memory.
        if request.step is Step.WATCHER and not self.target.on_device:
            self._watched[str(request.job)] = data
        else:
            self._watched.pop(str(request.job), None)
        (variant,) = request.variants
        self._trials[variant] = Trial(self.target, self.backend, data, variant, request.stock_is_broken)
        brief = request.step is Step.WATCHER and not request.job.watch_all
        yield from measure.examine(self._trials[variant], brief, is_drawn=bool(request.job.draw))

    def forget_case(self) -> None:
        """Free the current case's tensors."""
        self._current = None
        self._trials.clear()
        gc.collect()

    def forget_probes(self) -> None:
        """Free every case and its tensors, so that the next request makes its case anew."""
        self._forgets_probes = True
        self._waiting.clear()
        self._watched.clear()
        self.forget_case()

    def close(self) -> None:
        self.forget_case()
        if self._device is not None:
            device.close_device(self._device)

    def _time(self, request: Request, data: CaseData) -> Iterator[Measurement]:
        for variant in request.variants:
            if variant not in self._trials:  # it was checked by an earlier worker
                self._trials[variant] = Trial(self.target, self.backend, data, variant)
        trials = [self._trials[variant] for variant in request.variants]
        yield from timer.time_in_pieces(trials, request.job.timing_s)
        if self.target.simulated:
            self.announcer.enter(Activity("timing an empty program", Blame.DEVICE))
            self._launch_time = self._launch_time or timer.launch_time(self.backend)
            yield Measurement(columns={"launch_time": self._launch_time})

    def data_of(self, job: Job) -> CaseData:
        """Make the job's case the current one."""
        if self._current and self._current[0] == str(job):
            return self._current[1]
        # The cases have been listed before. So a worker that freezes or is killed here is worth another try.
        self.announcer.enter(Activity("cases()", Blame.SETUP))
        self.forget_case()
        data = self._watched.get(str(job)) or CaseData(self.context, self._case_of(job), self.announcer)
        self._current = (str(job), data)
        return data

    def _case_of(self, job: Job) -> Case:
        if job.draw:
            with self.announcer.blaming(Blame.PROBE, "scan()"):
                return loader.drawn_case(job, self.context)
        if job.case not in self._waiting.get(job.probe, ()):
            self._waiting[job.probe] = self._cases_of(job.probe)
            if not self._forgets_probes:  # what is frozen would never be freed
                gc.freeze()  # the memory check collects garbage, and need not walk every module and case
        if job.case not in self._waiting[job.probe]:
            raise ProbeError(f"cases() gave case {job.case} before, and does not now")
        return self._waiting[job.probe].pop(job.case)

    def _cases_of(self, probe: Probe) -> dict[str, Case]:
        try:
            return loader.cases_of(probe, self.context)
        except BaseException:  # an exception would come again, and is the probe's
            self.announcer.enter(Activity("cases()", Blame.PROBE))
            raise
