"""A worker's open device, and the case that it is working on."""

import gc
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.case import Case, Context
from tt_sceneseg.hardware import device
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.program.instrument import builds
from tt_sceneseg.program.memory import grid_of
from tt_sceneseg.runtime import profile
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.worker import loader, measure
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.messages import Activity, Blame, Job, Measurement, Probe, Request, Step
from tt_sceneseg.worker.trial import Trial


class Session:
    def __init__(self, target: Target, context: Context, watcher: bool, progress: Announcer) -> None:
        self._target, self._context, self._progress = target, context, progress
        self._waiting: dict[Probe, dict[str, Case]] = {}  # a case leaves as it starts, so that its tensors are freed
        self._current: tuple[str, CaseData] | None = None
        self._trials: dict[str, Trial] = {}
        self._device: Any = None
        self._launch_time = 0.0
        self._model: TtSceneSeg | None = None
        torch.set_grad_enabled(False)
        if watcher:
            builds.name_waits()
        if target.on_device:
            self._device = device.open_unlocked(target)
            from tt_sceneseg.backends.ttnn_device import TtnnBackend  # ttnn is optional

            self.backend: Backend = TtnnBackend(self._device)
            self.facts = {"arch": self._device.arch().name.lower(), "grid": "{}x{}".format(*grid_of(self._device))}
        else:
            self.backend, self.facts = TorchBackend(), {"arch": os.uname().machine}
            self.health()

    def health(self) -> None:
        measure.prove_healthy(self.backend)

    def profile(self, preset: str) -> list[dict[str, Any]]:
        self._forget()
        return list(profile.rows(self._target, self.backend, self._context, self._progress, preset))

    def segment(self, pixels: np.ndarray, preset: str) -> np.ndarray:
        """The class of each pixel, at the network's size."""
        self._progress.enter(Activity("segmenting", Blame.KERNEL))
        self._model = self._model or TtSceneSeg(self._context.weights, self._context.order, preset=preset)
        classes = self._model.classes(self.backend.upload(row_pages(pixels), "uint8", "row_major"))
        return self.backend.download(classes)[0, 0]

    def close(self) -> None:
        self._forget()
        if self._device is not None:
            device.close_device(self._device)

    def serve(self, request: Request) -> Iterator[Measurement]:
        data = self._data_of(request.job)
        for variant in request.variants:
            if variant not in self._trials or request.step is not Step.TIMING:
                self._trials[variant] = Trial(self._target, self.backend, data, variant)
        trials = [self._trials[variant] for variant in request.variants]
        if request.step is Step.TIMING:
            yield measure.time_side_by_side(trials, request.job.timing_s)
            if self._target.simulated:
                self._progress.enter(Activity("timing an empty program", Blame.DEVICE))
                self._launch_time = self._launch_time or measure.launch_time(self.backend)
                yield Measurement(columns={"launch_time": self._launch_time})
        else:
            yield from measure.examine(trials[0], brief=request.step is Step.WATCHER and not request.job.watch_all)

    def _data_of(self, job: Job) -> CaseData:
        self._progress.enter(Activity("cases()", Blame.PROBE))
        if self._current and self._current[0] == str(job):
            return self._current[1]
        self._forget()
        if job.case not in self._waiting.get(job.probe, ()):
            self._waiting[job.probe] = loader.cases_of(job.probe, self._context)
            gc.freeze()  # the memory check collects garbage, and need not walk every module and case
        if job.case not in self._waiting[job.probe]:
            raise ProbeError(f"cases() gave case {job.case} before, and does not now")
        self._current = str(job), CaseData(self._context, self._waiting[job.probe].pop(job.case), self._progress)
        return self._current[1]

    def _forget(self) -> None:
        self._current = None
        self._trials.clear()
        gc.collect()
