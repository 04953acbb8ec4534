"""One device for the length of a run: its lock, its worker, and bringing it back after a hang."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from typing import Any

from tt_sceneseg.contract.case import Context
from tt_sceneseg.hardware import locks
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.harness.outcome import Outcome, with_checked_columns
from tt_sceneseg.harness.worker_process import Reply, WorkerProcess
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import Guarded
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Measurement, Request, Step

WATCHER_S, TASK_S = 600, 900
RESET_S, HEALTH_S, CLOSE_S = 120, 180, 30
MAX_RESETS = 3  # in a row, without the card proving healthy
COMPILING_S = 7200  # of a request, that do not count towards its usual time limit
SET_UP = re.compile(
    r"hugepage|iommu|sfpi|firmware update|KMD version|Permission denied|ModuleNotFoundError", re.IGNORECASE
)
OPENING = Activity("device open", Blame.DEVICE)


class Supervisor:
    def __init__(
        self,
        target: Target,
        context: Context,
        folder: Path,
        timeout: float | None,
        say: Callable[[str], None],
        spare: WorkerProcess | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.facts: dict[str, Any] = {}  # the result columns that only an open device can give
        self.lost: str | None = None  # why nothing more can run on it
        self._target, self._context, self._folder, self._timeout, self._say = target, context, folder, timeout, say
        self._worker: WorkerProcess | None = None
        self._spare, self._tick = spare, tick
        self._named: set[str] = set()  # holders of the card
        self._family, self._watcher = "", False  # what the worker is for
        self._lock = locks.lock(target.lock_name, f"run {folder.name}", say, tick)

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            if self._worker:
                self._worker.close(0 if kind else self._capped(CLOSE_S))

    def seconds_for(self, request: Request) -> float:
        expensive = any(promise.expensive for promise in request.job.promises.values())
        usual = WATCHER_S if request.step is Step.WATCHER else TASK_S
        return self._timeout or usual * (self._target.patience if expensive else 1)

    def attempt(self, request: Request) -> Outcome:
        """Starting a worker, if that is needed, counts towards the time limit."""
        wanted = request.job.probe.family, request.step is Step.WATCHER and self._target.has_watcher
        if self._worker and wanted != (self._family, self._watcher):
            self._worker.close(self._capped(CLOSE_S))
        self._family, self._watcher = wanted
        started_at, started = datetime.now(timezone.utc), time.monotonic()
        fault, measurement = self._ask(("serve", request), started + self.seconds_for(request))
        return with_checked_columns(Outcome(request, started_at, time.monotonic() - started, measurement, fault))

    def call(self, *message: Any) -> Any:
        """A method of the worker that is no step of a case. Gives its result, or a Fault."""
        if self._worker and self._watcher:
            self._worker.close(self._capped(CLOSE_S))
        self._watcher = False
        result = self._ask(message, time.monotonic() + (self._timeout or TASK_S * self._target.patience)).result
        if isinstance(result, Fault) and result.may_have_harmed_the_device:
            self.recover(result)
        return result

    def recover(self, fault: Fault) -> str:
        """Reset the device until it proves healthy, or give it up. Returns what was done."""
        steps = []
        # A Python exception seldom harms the card, so there the first try goes without a reset.
        for reset in [False] * (fault.kind is FaultKind.ERROR) + [True] * MAX_RESETS:
            if reset and self._target.reset_command() and self._is_free(time.monotonic() + self._capped(RESET_S), True):
                steps.append(self._reset())
            again = self.lost or self._ask(("health",), time.monotonic() + self._capped(HEALTH_S)).result
            steps.append(f"not healthy: {again}" if again else "healthy")
            if self.lost or not again:
                break
        else:
            self.lost = f"the device stayed dead after {MAX_RESETS} resets: {steps[-1]}"
        return "; ".join(steps)

    def _ask(self, message: tuple[Any, ...], deadline: float) -> Reply:
        compiling_s = COMPILING_S if self._target.on_device and not self._timeout else 0
        if self._worker is None or not self._worker.alive:
            if not self._is_free(deadline):
                return Reply(Fault(FaultKind.BUSY, str(self.lost), OPENING), Measurement())
            folder = next(each for each in (self._folder / f"worker-{n}" for n in count(1)) if not each.exists())
            if self._spare and self._spare.alive and self._spare.family == self._family:
                self._worker = self._spare
                self._worker.move(folder, deadline)
            else:  # With the lock inherited, the card is free only when the last process that could touch it is gone.
                self._worker = WorkerProcess(self._target.environment(self._watcher), folder, [self._lock.fileno()])
            opened = self._worker.ask(
                ("open", self._target, self._context, self._watcher), deadline, compiling_s, self._tick
            ).result
            if isinstance(opened, Fault):
                self._worker.kill()
                if SET_UP.search(opened.reason) and not self.facts:
                    raise InputError(f"the device is not set up: {opened.reason}; see `tt-sceneseg doctor`")
                reason = f"the device would not open: {opened.reason}"
                return Reply(replace(opened, kind=FaultKind.OPEN_FAILED, reason=reason, stage=OPENING), Measurement())
            self.facts = opened | self._target.identity()  # now: the clock is only at speed while the card is open
        return self._worker.ask(message, deadline, compiling_s, self._tick)

    def _is_free(self, deadline: float, to_reset: bool = False) -> bool:
        """Someone who computes on the card without our lock must neither share it with us nor be reset.

        A process outside our container cannot be told from a monitor. It does not keep us out, but is never reset.
        """
        while True:
            holders = self._target.holders()
            users = [each for each in holders if not each.is_monitor and (each.pid or to_reset)]
            for each in (each for each in holders if str(each) not in self._named):
                self._named.add(str(each))
                self._say(f"{'Waiting, as card' if each in users else 'Card'} {self._target.index} is open in {each}")
            if not users:
                return True
            if time.monotonic() > deadline:
                self.lost = f"card {self._target.index} is busy: it is open in {', '.join(map(str, users))}"
                return False
            time.sleep(0.5)
            self._tick()

    def _reset(self) -> str:
        """Its exit status is recorded and not believed: tt-smi can exit 0 after failing."""
        limit, started = self._capped(RESET_S), time.monotonic()
        env = os.environ | self._target.selection()  # tt-smi then sees this card, and no other
        process = Guarded(self._target.reset_command(), self._folder / "reset.log", env, keep=[self._lock.fileno()])
        try:
            while (status := process.wait(min(1, limit))) is None and time.monotonic() - started < limit:
                self._tick()
        finally:
            process.stop()
        return f"reset killed after {limit:g} s" if status is None else f"reset exited with {status}"

    def _capped(self, seconds: float) -> float:
        return min(seconds, self._timeout or seconds)
