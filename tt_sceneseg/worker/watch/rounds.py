"""What a worker does for a watch, beyond the requests of an ordinary run."""

import gc
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tt_sceneseg.program.launches import intercept_from_now_on
from tt_sceneseg.system import files
from tt_sceneseg.worker import measure
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Job, Measurement
from tt_sceneseg.worker.session import Session
from tt_sceneseg.worker.trial import FLOAT32_BYTES, Trial
from tt_sceneseg.worker.watch import file_use, kernel_files
from tt_sceneseg.worker.watch.journal import STOP_FILE, Journal
from tt_sceneseg.worker.watch.modules import Modules

SOILED_AHEAD_BYTES = 2**20


class Stopped(BaseException):
    """The run no longer wants an answer. It is no `Exception`, so that no handler of a probe's takes it."""


class Rounds:
    """Keeps a session fit for one round after another. Make it before the first probe is loaded."""

    def __init__(self, session: Session, folder: Path, watcher: bool) -> None:
        self._session = session
        self._device: Any = getattr(session.backend, "device", None)
        self._stop_file = folder / STOP_FILE
        self._watcher = watcher
        self._is_used = False  # since it last forgot the probes
        self._is_soiled = False

        if self._device is not None:
            intercept_from_now_on(kernel_files.run_marked)
        session.announcer.checkpoint = self._checkpoint
        self._modules = Modules()
        gc.freeze()  # so that collecting a round's garbage takes no time
        session.forget_probes()
        file_use.note_from_now_on(Journal(folder), [folder, Path.cwd(), files.home()], self._modules.note)

    def forget(self, changed: Collection[Path]) -> bool:
        """Become like a worker that has only just opened its device. Returns False if that cannot be done."""
        if self._watcher and self._is_used:  # it has given its waypoints to lines that may have moved
            return False
        if self._is_used:
            self._finish_programs()
        if not self._modules.forget(changed):
            return False
        self._session.forget_probes()
        self._is_used = False
        return True

    def soil_ahead(self) -> None:
        """Soil the device's memory now. On a simulator that takes half as long as compiling a small kernel."""
        if self._device is not None:
            self._session.backend.soil(SOILED_AHEAD_BYTES)
            self._finish_programs()
            self._is_soiled = True

    def accuracy(self, job: Job, variant: str) -> Measurement:
        """Run a variant's checks up to `accuracy`."""
        session = self._session
        trial_class = _SoiledAhead if self._is_soiled else Trial
        trial = trial_class(session.target, session.backend, session.data_of(job), variant)
        return measure.up_to_accuracy(trial)

    def _checkpoint(self) -> None:
        self._is_used = True
        self._is_soiled = False
        if self._stop_file.exists():
            raise Stopped

    def _finish_programs(self) -> None:
        """Wait for all that was launched, so that a hang is not laid at the next round's door. Then drop it."""
        if self._device is not None:
            import ttnn

            ttnn.synchronize_device(self._device)
            self._device.clear_program_cache()


class _SoiledAhead(Trial):
    """A trial that is the first thing to happen on a device since its memory was soiled."""

    def soil(self) -> None:
        """Soil it again only if the set-up has run programs, or if the tensors reach beyond what is soiled."""
        backend: Any = self.backend
        output_bytes = FLOAT32_BYTES * sum(part.size for part in parts(self.reference))
        if backend.device.num_program_cache_entries() or backend.memory_in_use() + output_bytes > SOILED_AHEAD_BYTES:
            super().soil()
