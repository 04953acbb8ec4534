"""A device that stays open from round to round, and whose requests end early when a file is saved."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from tt_sceneseg.hardware import locks
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.harness import post_mortem, stuck
from tt_sceneseg.harness.listing import LISTING_S
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.supervisor import CLOSE_S, HEALTH_S, Purpose, Supervisor
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.harness.watch.watched_files import Reader, WatchedFiles
from tt_sceneseg.harness.worker_process import COMPILERS, Impatient, Listener, Reply, WorkerProcess
from tt_sceneseg.worker.messages import Blame, Fault, FaultKind, Job, Probe, Request, SizesAsked, Step
from tt_sceneseg.worker.watch.journal import STOP_FILE

LOOK_S = 0.1  # between two looks at the files while the worker is busy
STOPPING_S = 5  # for a worker to give up a request, before it is killed
FORGETTING_S = 10
STANDING_S = 6  # cores that have not moved for this long under the watcher are shown
ENDS_THE_WORKER = (FaultKind.HANG, FaultKind.CRASH)


class Outdated(Exception):
    """A file was saved during the round, so nothing more that it finds would be true."""


class KeptWorker(WorkerProcess):
    """A worker that lives on after a compile error or a Python exception. A watch meets many of both."""

    def end_compilers(self) -> None:
        """End a compilation. To ttnn that is a failed build, of which it keeps nothing."""
        self._process.end_descendants(COMPILERS)

    def _must_end_after(self, fault: Fault) -> bool:
        if fault.kind not in (FaultKind.ERROR, FaultKind.COMPILE_ERROR):
            return super()._must_end_after(fault)
        if fault.blame is Blame.DEVICE:  # a reset may follow, and then nobody must have the device open
            return True
        has_more_to_it = post_mortem.explained(fault, self.folder) != fault  # the watcher or the simulator has stopped
        return has_more_to_it


class KeptDevice(Supervisor):
    """A supervisor whose one worker serves every probe and every round. It forgets the probes in between.

    A request for a probe raises `Outdated` if a file is saved before it is answered.
    """

    def __init__(
        self,
        target: Target,
        supplies: Supplies,
        options: Options,
        folder: Path,
        shared_folder: Path,
        files: WatchedFiles,
        say: Callable[[str], None],
    ) -> None:
        """Wait for the device's lock. The workers' own folders are made in `folder`."""
        super().__init__(target, supplies, folder, options.timeout, say)
        self._shared_folder = shared_folder
        self._files = files
        self._always_watcher = options.watcher and target.has_watcher
        self._purpose = Purpose("", self._always_watcher)
        self._to_explain: set[Reader] = set()  # those that have hung or crashed in this round
        self._last_wanted = locks.last_wanted(self._lock)

    def begin_round(self, changed: Collection[Path]) -> None:
        """See to it that no code runs as it was before these files changed."""
        self.lost = None
        self._to_explain.clear()
        self._forget(changed)

    def end_round(self) -> None:
        """Do now all that can be done before the next save."""
        self._repurpose(self._purpose._replace(watcher=self._always_watcher))
        self._forget(changed=())
        if not self.lost:
            self.recover_if_ended(self._ask(("soil_ahead",), time.monotonic() + self._capped(HEALTH_S)).result)
        self._last_wanted = locks.last_wanted(self._lock)

    def is_wanted(self) -> bool:
        """Say whether somebody has waited for the device's lock since the round ended."""
        return locks.last_wanted(self._lock) != self._last_wanted

    def jobs_of(self, probe: Probe, sizes: SizesAsked) -> list[Job] | Fault:
        """List a probe's cases. If its worker freezes or dies, the device is recovered."""
        self._repurpose(Purpose(probe.family, self._always_watcher))
        self._files.now_reading(Reader(probe.name))
        message = ("list_cases", self._target, self._supplies.context, probe, sizes)
        opening_s = 0 if self._has_worker else HEALTH_S
        deadline = time.monotonic() + (self._timeout or LISTING_S + opening_s)
        answer = self._ask(message, deadline, self._listener_for(probe)).result
        self.recover_if_ended(answer)
        return answer

    def accuracy(self, request: Request, seconds: float | None = None) -> Outcome:
        """Check a variant as far as its accuracy. `seconds` is a time limit in place of the usual one."""
        job = request.job
        reader = reader_of(request)
        is_to_explain = reader in self._to_explain and self._target.has_watcher
        self._repurpose(Purpose(job.probe.family, self._always_watcher or is_to_explain))
        self._files.now_reading(reader)
        started_at = datetime.now(timezone.utc)
        started = time.monotonic()
        deadline = started + (seconds or self.seconds_for(request))
        answer, so_far = self._ask(("accuracy", job, reader.variant), deadline, self._listener_for(job.probe))

        outcome = Outcome(request, started_at, time.monotonic() - started, so_far)
        if not isinstance(answer, Fault):
            self._to_explain.discard(reader)
            return replace(outcome, measurement=answer)
        if answer.kind in ENDS_THE_WORKER:
            self._to_explain.add(reader)
        return replace(outcome, fault=answer)

    def attempt(self, request: Request, interim: Callable[[Outcome], None] = lambda outcome: None) -> Outcome:
        """Carry out the request. If its variant has hung or crashed in this round, that is done under the watcher."""
        reader = reader_of(request)
        self._files.now_reading(reader)
        sent = request
        if request.step is Step.EXECUTE and reader in self._to_explain:
            sent = replace(request, step=Step.WATCHER, job=replace(request.job, watch_all=True))
        outcome = super().attempt(sent, lambda so_far: interim(replace(so_far, request=request)))
        if outcome.fault and outcome.fault.kind in ENDS_THE_WORKER:
            self._to_explain.add(reader)
        return replace(outcome, request=request)

    def recover_if_ended(self, answer: Any) -> None:
        """Recover the device if the answer is a fault that has cost its worker."""
        if isinstance(answer, Fault) and answer.may_have_harmed_the_device and not self._has_worker:
            self.recover(answer)

    @property
    def _has_worker(self) -> bool:
        return self._worker is not None and self._worker.alive

    def _listener_for(self, probe: Probe) -> Listener:
        return Listener(supply=partial(self._supplies.give, probe.name))

    def _forget(self, changed: Collection[Path]) -> None:
        """Have the worker forget the probes, or close it if it cannot."""
        if not (self._worker and self._worker.alive):
            return
        answer = self._worker.ask(("forget", changed), time.monotonic() + FORGETTING_S).result
        self.recover_if_ended(answer)
        if answer is False or (isinstance(answer, Fault) and answer.kind is FaultKind.ERROR):
            self._worker.close(self._capped(CLOSE_S))

    def _repurpose(self, purpose: Purpose) -> None:
        if purpose.watcher == self._purpose.watcher and purpose.family != self._purpose.family:
            self._forget(changed=())
            self._purpose = purpose
        super()._repurpose(purpose)

    def _start_worker(self, env: dict[str, str], folder: Path, keep: list[int]) -> WorkerProcess:
        """Its temporary files go to the shared folder, where they are not watched, and do not stay if it is killed."""
        return KeptWorker(env | {"TMPDIR": str(self._shared_folder)}, folder, keep)

    def _open(self, deadline: float, compiling_s: float) -> Fault | None:
        if fault := super()._open(deadline, compiling_s):
            return fault
        assert self._worker
        fault = self._worker.ask(("watch", self._shared_folder, self._purpose.watcher), deadline).result
        if fault:
            self._worker.kill()
        return fault

    def _ask(self, message: tuple[Any, ...], deadline: float, listener: Listener | None = None) -> Reply:
        """Ask as usual. A request for a probe, which is one with a listener, ends early at a save."""
        if listener is None:
            return super()._ask(message, deadline)
        lookout = _Lookout(self._files, self._shared_folder / STOP_FILE, self._say)

        def tick() -> None:
            assert isinstance(self._worker, KeptWorker)
            lookout.look(self._worker, self._purpose.watcher)

        try:
            reply = super()._ask(message, deadline, replace(listener, tick=tick, tick_s=LOOK_S))
        finally:
            lookout.stop_file.unlink(missing_ok=True)
        if self._supplies.weights:  # they are read once, also by a worker
            self._files.ignore(self._supplies.weights.path)
        if not self._files.have_changed():
            return reply

        fault = reply.result
        if isinstance(fault, Fault) and fault.blame in (Blame.PROBE, Blame.SETUP):
            fault = replace(fault, kind=FaultKind.ERROR)  # slow Python is no reason to reset a card that proves healthy
        self.recover_if_ended(fault)
        raise Outdated


class _Lookout:
    """Attends to the files and to the cores during one request."""

    def __init__(self, files: WatchedFiles, stop_file: Path, say: Callable[[str], None]) -> None:
        self.stop_file = stop_file
        self._files = files
        self._say = say
        self._looked_at = time.monotonic()
        self._kill_at: float | None = None  # once the worker has been told to stop
        self._cores_seen_at = self._looked_at
        self._cores: str | None = None
        self._shown_cores: str | None = None

    def look(self, worker: KeptWorker, has_watcher: bool) -> None:
        now = time.monotonic()
        if now - self._looked_at < LOOK_S / 2:  # a tick also comes with each of the worker's many messages
            return
        self._looked_at = now
        if self._files.have_changed():
            self._stop(worker, now)
        elif has_watcher and now - self._cores_seen_at > STANDING_S:
            self._cores_seen_at = now
            self._show_standing_cores(worker.folder)

    def _stop(self, worker: KeptWorker, now: float) -> None:
        if self._kill_at is None:
            self._kill_at = now + STOPPING_S
            self.stop_file.touch()
        if now > self._kill_at:
            self._say(f"The worker has not stopped within {STOPPING_S} s of the save, so it is replaced.")
            raise Impatient("it did not stop at a save")
        worker.end_compilers()

    def _show_standing_cores(self, folder: Path) -> None:
        """Say where the cores wait, long before a simulator's time limit makes that a hang."""
        before = self._cores
        self._cores = stuck.explain(folder)
        if self._cores and self._cores == before and self._cores != self._shown_cores:
            self._shown_cores = self._cores
            self._say(f"Still waiting: {self._cores}")


def reader_of(request: Request) -> Reader:
    variant = None if request.step is Step.TIMING else request.variants[0]
    return Reader(request.job.probe.name, request.job.case, variant)
