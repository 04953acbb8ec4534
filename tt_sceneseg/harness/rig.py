"""One device for the length of a run: its lock, its worker, and bringing it back after a hang."""

import os
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tt_sceneseg import card
from tt_sceneseg.errors import InputError
from tt_sceneseg.guard import Guarded
from tt_sceneseg.harness.wire import Request
from tt_sceneseg.harness.worker_process import Fault, WorkerProcess

RESET_VARIABLE = "TT_SCENESEG_RESET_COMMAND"
CARD_RESET = "tt-smi -r /dev/tenstorrent/{device}"  # a bare -r would reset every card in the machine
RESET_S, HEALTH_S, CLOSE_S = 120, 180, 30
MAX_RESETS = 3  # in a row, without the card proving healthy
RECOVERY_S = MAX_RESETS * (RESET_S + HEALTH_S) + CLOSE_S + 60


def reset_command(backend: str, index: int) -> list[str]:
    """A simulator and the CPU are reset by starting a new worker, so they have none unless the user gives one."""
    text = os.environ.get(RESET_VARIABLE) or (CARD_RESET if backend == "card" else "")
    try:
        return [word.replace("{device}", str(index)) for word in shlex.split(text)]
    except ValueError as error:
        raise InputError(f"{RESET_VARIABLE} is not a command: {error}") from None


class Rig:
    def __init__(
        self, backend: str, index: int, folder: Path, timeout: float | None, purpose: str, say: Callable[[str], None]
    ) -> None:
        self.facts: dict[str, Any] = {}
        self.lost: str | None = None  # why nothing more can run on it
        self._backend, self._index, self._folder, self._say = backend, index, folder, say
        self._timeout = timeout or float("inf")
        self._reset = reset_command(backend, index)
        self._worker: WorkerProcess | None = None
        self._workers = 0
        self._lock = card.lock(backend, index, purpose, say)

    def ask(self, request: Request, seconds: float) -> Any:
        """Starting a worker, if that is needed, counts towards the time limit."""
        watcher = request.step == "watcher" and self._backend != "cpu"
        if self._worker and self._worker.watcher != watcher:
            self._worker.close(min(CLOSE_S, self._timeout))
        deadline = time.monotonic() + seconds
        worker = self._worker if self._worker and self._worker.alive else self._open(watcher, deadline)
        return worker.ask(request, deadline)

    def recover(self, fault: Fault) -> str | None:
        """Reset the device until it proves healthy, or give it up. Returns what was done."""
        if fault.kind == "busy":
            self.lost = fault.reason
        if not fault.worth_retrying:
            return None
        steps, watcher = [], bool(self._worker and self._worker.watcher)
        # A Python exception seldom harms the card, so there the first try goes without a reset.
        for reset in [False] * (fault.kind == "error") + [True] * MAX_RESETS:
            try:
                if reset and self._reset:
                    self._wait_until_free(time.monotonic() + 5)
                    steps.append(self._run_reset())
                deadline = time.monotonic() + min(HEALTH_S, self._timeout)
                self._open(watcher, deadline).ask("health", deadline)
                return "; ".join([*steps, "healthy"])
            except Fault as again:
                steps.append(f"not healthy: {again}")
                if again.kind == "busy":
                    self.lost = again.reason
                    return "; ".join(steps)
        self.lost = f"the device stayed dead after {MAX_RESETS} resets: {steps[-1]}"
        return "; ".join(steps)

    def close(self, gently: bool) -> None:
        try:
            if self._worker:
                self._worker.close(min(CLOSE_S, self._timeout) if gently else 0)
        finally:
            self._lock.close()

    def _open(self, watcher: bool, deadline: float) -> WorkerProcess:
        self._wait_until_free(deadline)
        self._workers += 1
        folder = self._folder / f"worker-{self._workers}"
        self._worker = WorkerProcess(self._backend, self._index, watcher, folder, self._lock.fileno())
        try:
            self.facts = self._worker.ask("open", deadline)
        except Fault as fault:
            raise Fault(
                "open_failed", f"the device would not open: {fault.reason}", fault.stage, fault.evidence
            ) from None
        if self._backend == "card":
            self.facts |= card.describe(self._index)  # now, because the clock is only at speed while the card is open
        return self._worker

    def _wait_until_free(self, deadline: float) -> None:
        """Someone who opened the card without our lock must neither share it with us nor be reset."""
        announced = False
        while self._backend == "card" and (pids := card.users(self._index)):
            reason = f"card {self._index} is busy: it is open in pid {', '.join(map(str, pids))}"
            if time.monotonic() > deadline:
                raise Fault("busy", reason)
            if not announced:
                self._say(f"Waiting, as {reason}")
            announced = True
            time.sleep(0.5)

    def _run_reset(self) -> str:
        """Its exit status is recorded and not believed: tt-smi can exit 0 after failing."""
        limit = min(RESET_S, self._timeout)
        process = Guarded(self._reset, self._folder / "reset.log", keep=[self._lock.fileno()])
        try:
            status = process.wait(limit)
        finally:
            process.stop()
        return f"reset killed after {limit:g} s" if status is None else f"reset exited with {status}"
