"""One device for the length of a run: its lock, its worker, and bringing it back after a hang."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from tt_sceneseg.hardware import locks
from tt_sceneseg.hardware.card import Holder
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.hardware.target.with_ttnn import OPERATION_TIMEOUT
from tt_sceneseg.harness.outcome import Outcome, with_checked_columns
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.harness.worker_process import Listener, Reply, WorkerProcess
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import Guarded
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Measurement, Request, Step

# Time limits in seconds. `--timeout` replaces the first three, and caps the next three.
WATCHER_S = 600
TASK_S = 900
HOURS_S = 6 * 3600  # of a case that takes hours
RESET_S = 120
HEALTH_S = 180
CLOSE_S = 30
COMPILING_S = 7200  # of a request, that do not count towards its usual time limit

HEALTHY = "healthy"
MAX_RESETS = 3  # in a row, without the card proving healthy
NOT_SET_UP = re.compile(
    r"hugepage|iommu|sfpi|firmware update|KMD version|Permission denied|ModuleNotFoundError", re.IGNORECASE
)
OPENING = Activity("device open", Blame.DEVICE)


class Purpose(NamedTuple):
    """What a worker is for. Another purpose needs another worker."""

    family: str  # of probes
    watcher: bool
    takes_hours: bool = False


class Supervisor:
    """Holds the device's lock, starts a worker when there is none, and keeps each request's time limit."""

    def __init__(
        self,
        target: Target,
        supplies: Supplies,
        folder: Path,
        timeout: float | None,
        say: Callable[[str], None],
        spare: WorkerProcess | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        """Wait for the device's lock. `tick` is called about once a second whenever the supervisor waits."""
        self.facts: dict[str, Any] = {}  # the result columns that only an open device can give
        self.lost: str | None = None  # why nothing more can run on it
        self.workers_started = 0
        self._target = target
        self._supplies = supplies
        self._folder = folder
        self._timeout = timeout
        self._say = say
        self._spare = spare
        self._tick = tick
        self._worker: WorkerProcess | None = None
        self._purpose = Purpose("", watcher=False)
        self._named_holders: set[str] = set()  # so that the user hears of each once
        self._lock = locks.lock(target.lock_name, f"run {folder.name}", say, tick)

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            if self._worker:
                self._worker.close(0 if kind else self._capped(CLOSE_S))

    def seconds_for(self, request: Request) -> float:
        """The request's time limit."""
        if self._timeout:
            return self._timeout
        if request.job.takes_hours:
            return HOURS_S
        usual = WATCHER_S if request.step is Step.WATCHER else TASK_S
        is_expensive = any(promise.expensive for promise in request.job.promises.values())
        return usual * self._target.patience if is_expensive else usual

    def attempt(self, request: Request, interim: Callable[[Outcome], None] = lambda outcome: None) -> Outcome:
        """Have the worker carry out the request. Starting one, if that is needed, counts towards the time limit.

        After each finding, `interim` is given the outcome so far.
        """
        watcher = request.step is Step.WATCHER and self._target.has_watcher
        self._repurpose(Purpose(request.job.probe.family, watcher, request.job.takes_hours))
        started_at = datetime.now(timezone.utc)
        started = time.monotonic()

        def outcome_of(measurement: Measurement, fault: Fault | None = None) -> Outcome:
            return with_checked_columns(Outcome(request, started_at, time.monotonic() - started, measurement, fault))

        listener = Listener(
            tick=self._tick,
            supply=partial(self._supplies.give, request.job.probe.name),
            found=lambda measurement: interim(outcome_of(measurement)),
            say=self._say,
        )
        reply = self._ask(("serve", request), started + self.seconds_for(request), listener)
        return outcome_of(reply.measurement, reply.result)

    def call(self, function: str, *arguments: Any) -> Any:
        """Have the worker call `module:function` with its session and these arguments. Gives the result, or a Fault."""
        self._repurpose(self._purpose._replace(watcher=False))
        seconds = self._timeout or TASK_S * self._target.patience
        result = self._ask(("call", function, *arguments), time.monotonic() + seconds).result
        if isinstance(result, Fault) and result.may_have_harmed_the_device:
            self.recover(result)
        return result

    def dismiss_worker(self) -> None:
        """Close the worker, so that the next request meets nothing that earlier ones left in it."""
        if self._worker:
            self._worker.close(self._capped(CLOSE_S))

    def recover(self, fault: Fault) -> str:
        """Reset the device until it proves healthy, or give it up. Returns what was done."""
        done = []
        if fault.kind is FaultKind.ERROR:  # a Python exception seldom harms the card, so first try without a reset
            done.append(self._health())
            if done[-1] == HEALTHY or self.lost:
                return "; ".join(done)
        for _ in range(MAX_RESETS):
            if self._may_reset():
                done.append(self._reset())
            done.append(self._health())
            if done[-1] == HEALTHY or self.lost:
                return "; ".join(done)
        self.lost = f"the device stayed dead after {MAX_RESETS} resets: {done[-1]}"
        return "; ".join(done)

    def _health(self) -> str:
        """Have a worker get a small product right. Returns HEALTHY, or what went wrong."""
        trouble = self.lost or self._ask(("health",), time.monotonic() + self._capped(HEALTH_S)).result
        return f"not healthy: {trouble}" if trouble else HEALTHY

    def _may_reset(self) -> bool:
        """A simulator or the CPU has no reset but a new worker. A card is reset only once nobody else has it open."""
        if not self._target.reset_command():
            return False
        return self._wait_until_free(time.monotonic() + self._capped(RESET_S), to_reset=True)

    def _reset(self) -> str:
        """Run the reset command. Its exit status is recorded and not believed: tt-smi can exit 0 after failing."""
        limit = self._capped(RESET_S)
        deadline = time.monotonic() + limit
        env = os.environ | self._target.selection()  # tt-smi then sees this card, and no other
        process = Guarded(self._target.reset_command(), self._folder / "reset.log", env, keep=[self._lock.fileno()])
        try:
            while time.monotonic() < deadline:
                status = process.wait(min(1, limit))
                if status is not None:
                    return f"reset exited with {status}"
                self._tick()
        finally:
            process.stop()
        return f"reset killed after {limit:g} s"

    def _repurpose(self, purpose: Purpose) -> None:
        if self._worker and purpose != self._purpose:
            self._worker.close(self._capped(CLOSE_S))
        self._purpose = purpose

    def _ask(self, message: tuple[Any, ...], deadline: float, listener: Listener | None = None) -> Reply:
        """Send the message to the worker, after starting one if there is none."""
        listener = listener or Listener(tick=self._tick, supply=self._supplies.get, say=self._say)
        compiling_s = COMPILING_S if self._target.on_device and not self._timeout else 0
        needs_worker = self._worker is None or not self._worker.alive
        if needs_worker and (fault := self._open(deadline, compiling_s)):
            return Reply(fault, Measurement())
        assert self._worker
        return self._worker.ask(message, deadline, listener, compiling_s)

    def _open(self, deadline: float, compiling_s: float) -> Fault | None:
        """Start a worker, and have it open the device. Returns why that failed, if it did."""
        if not self._wait_until_free(deadline):
            return Fault(FaultKind.BUSY, str(self.lost), OPENING)
        self._worker = self._new_worker(deadline)
        self.workers_started += 1
        message = ("open", self._target, self._supplies.context, self._purpose.watcher)
        opened = self._worker.ask(message, deadline, Listener(tick=self._tick), compiling_s).result
        if not isinstance(opened, Fault):
            self.facts = opened | self._target.identity()  # now: the clock is only at speed while the card is open
            return None
        self._worker.kill()
        has_ever_opened = bool(self.facts)
        if NOT_SET_UP.search(opened.reason) and not has_ever_opened:
            raise InputError(f"the device is not set up: {opened.reason}; see `tt-sceneseg doctor`")
        reason = f"the device would not open: {opened.reason}"
        return replace(opened, kind=FaultKind.OPEN_FAILED, reason=reason, activity=OPENING)

    def _new_worker(self, deadline: float) -> WorkerProcess:
        """The spare worker if it has loaded the right probes, or else a new one. Each gets a folder of its own."""
        folders = (self._folder / f"worker-{number}" for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        if self._spare and self._spare.alive and self._spare.family == self._purpose.family:
            self._spare.move(folder, deadline)
            return self._spare
        env = self._target.environment(self._purpose.watcher)
        if self._purpose.takes_hours:  # a single program may then take longer than ttnn would wait for it
            env[OPERATION_TIMEOUT] = str(HOURS_S)
        # It inherits the lock, so the card is free only when the last process that could touch it is gone.
        return self._start_worker(env, folder, [self._lock.fileno()])

    def _start_worker(self, env: dict[str, str], folder: Path, keep: list[int]) -> WorkerProcess:
        return WorkerProcess(env, folder, keep)

    def _wait_until_free(self, deadline: float, to_reset: bool = False) -> bool:
        """Wait for those who compute on the card without our lock. If they stay until the deadline, it is lost."""
        while users := self._other_users(to_reset):
            if time.monotonic() > deadline:
                self.lost = f"card {self._target.index} is busy: it is open in {', '.join(map(str, users))}"
                return False
            time.sleep(0.5)
            self._tick()
        return True

    def _other_users(self, to_reset: bool) -> list[Holder]:
        """The processes that are in the way. Every process that has the card open is named to the user once.

        A process outside our container cannot be told from a monitor. It does not keep us out, but is never reset.
        """
        holders = self._target.holders()
        users = [holder for holder in holders if not holder.is_monitor and (holder.pid or to_reset)]
        for holder in holders:
            if str(holder) not in self._named_holders:
                self._named_holders.add(str(holder))
                opening = "Waiting, as card" if holder in users else "Card"
                self._say(f"{opening} {self._target.index} is open in {holder}")
        return users

    def _capped(self, seconds: float) -> float:
        return min(seconds, self._timeout or seconds)
