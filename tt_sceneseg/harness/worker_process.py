"""The run's end of a worker: start it, ask it, and kill it if it does not answer."""

import select
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tt_sceneseg.contract.context import Supply
from tt_sceneseg.hardware.target import Cpu
from tt_sceneseg.harness import post_mortem
from tt_sceneseg.system.guard import Guarded
from tt_sceneseg.worker import wire
from tt_sceneseg.worker.messages import Activity, Blame, Done, Fault, FaultKind, Measurement, Progress, Wanted

COMPILERS = ("riscv", "cc1plus", "lto1")  # how the names of the kernel compiler's processes start
EXITED = "the worker exited with status"
POLL_S = 1
DYING_S = 2  # from the end of a worker's socket until its exit status is known
STACK_S = 0.3  # for a worker to write its stack


class Reply(NamedTuple):
    """All that the worker said to one message."""

    result: Any  # or a Fault
    measurement: Measurement


@dataclass(frozen=True)
class Listener:
    """What the run does while it waits for a reply."""

    tick: Callable[[], None] = lambda: None  # it may raise `Impatient`
    supply: Callable[[Supply], Any] = lambda supply: None  # gives what a probe asks for
    found: Callable[[Measurement], None] = lambda measurement: None  # given all so far, after each finding
    say: Callable[[str], None] = lambda progress: None
    tick_s: float = POLL_S  # the longest time between two ticks


class Impatient(Exception):
    """A listener's `tick` raises this to end the wait for a reply. The request then counts as hung."""


class WorkerProcess:
    """A running worker. Its output, its stack, the watcher's log and triage's output all end up in its folder."""

    def __init__(
        self, env: Mapping[str, str], folder: Path, keep: Sequence[int] = (), imports: Sequence[str] = ()
    ) -> None:
        """Start it. It inherits the descriptors in `keep`, and imports `imports` before it is asked anything."""
        self.folder = folder
        self.family = ""  # that of the probes which it has loaded
        self._channel, workers_end = socket.socketpair()
        env = {**env, "TT_METAL_LOGS_PATH": str(folder)}  # where ttnn writes them, and where triage looks
        with workers_end:
            command = [sys.executable, "-u", "-m", "tt_sceneseg.worker.main", str(workers_end.fileno()), *imports]
            self._process = Guarded(command, folder / "output.log", env, folder, (workers_end.fileno(), *keep))

    def __enter__(self) -> "WorkerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def alive(self) -> bool:
        return self._channel.fileno() != -1

    def ask(
        self, message: tuple[Any, ...], deadline: float, listener: Listener | None = None, compiling_s: float = 0
    ) -> Reply:
        """Call a method of `worker.main.Worker`. After a fault that may have harmed it, the worker is dead.

        Up to `compiling_s` spent in the kernel compiler are added to the deadline.
        """
        exchange = _Exchange(self._channel, self._process, deadline, compiling_s, listener or Listener())
        answer = exchange.answer_to(message)
        if isinstance(answer, Done):
            return Reply(answer.result, exchange.measurement)
        if self._must_end_after(answer):
            self.kill()
            answer = post_mortem.explained(answer, self.folder)
        return Reply(replace(answer, evidence=self.folder), exchange.measurement)

    def move(self, folder: Path, deadline: float) -> None:
        """Have it work in a new folder."""
        folder.mkdir(parents=True)
        self.folder = folder
        self.ask(("move", folder), deadline)

    def close(self, seconds: float) -> None:
        """Give it this long to close the device, then make sure that it is gone."""
        if self.alive and seconds:
            reply = self.ask(("close",), time.monotonic() + seconds)
            if not isinstance(reply.result, Fault):
                shutil.rmtree(self.folder / "generated", ignore_errors=True)  # ttnn's logs, which explain only faults
        self.kill()

    def kill(self) -> None:
        self._process.stop()
        self._channel.close()

    def _must_end_after(self, fault: Fault) -> bool:
        return fault.may_have_harmed_the_device or fault.kind is FaultKind.COMPILE_ERROR


class _Broken(Exception):
    """The worker did not answer as it should."""

    def __init__(self, kind: FaultKind, reason: str) -> None:
        self.kind = kind
        self.reason = reason


class _Exchange:
    """One message to a worker, and all that it says until its answer."""

    def __init__(
        self, channel: socket.socket, process: Guarded, deadline: float, compiling_s: float, listener: Listener
    ) -> None:
        self.measurement = Measurement()
        self._activity = Activity("start-up", Blame.SETUP)
        self._channel = channel
        self._process = process
        self._listener = listener
        self._started = time.monotonic()
        self._deadline = deadline
        self._limit_s = deadline - self._started
        self._compiling_s = compiling_s  # what is left of it

    def answer_to(self, message: tuple[Any, ...]) -> Done | Fault:
        try:
            self._send(message)
            while True:
                said = self._receive()
                if isinstance(said, Done | Fault):
                    return said
                self._take(said)
        except _Broken as broken:
            return Fault(broken.kind, broken.reason, self._activity)
        except Impatient as impatient:
            return Fault(FaultKind.HANG, str(impatient), self._activity)

    def _take(self, said: Any) -> None:
        if isinstance(said, Activity):
            self._activity = said
        elif isinstance(said, Progress):
            self._listener.say(said.text)
            self._deadline = max(self._deadline, time.monotonic() + self._limit_s)
        elif isinstance(said, Measurement):
            self.measurement += said
            if said.findings:
                self._listener.found(self.measurement)
        elif isinstance(said, Wanted):
            asked_at = time.monotonic()
            supply = self._listener.supply(said.supply)
            self._deadline += time.monotonic() - asked_at  # a download is not the worker's time
            self._send(supply)
        else:
            raise _Broken(FaultKind.CRASH, f"the worker's answer made no sense: a {type(said).__name__}")

    def _send(self, message: Any) -> None:
        with self._faults_of_the_socket():
            wire.send(self._channel, message, self._deadline)

    def _receive(self) -> Any:
        is_readable = False
        while not is_readable and time.monotonic() < self._deadline:
            is_readable = self._is_readable()
        with self._faults_of_the_socket():
            return wire.receive(self._channel, self._deadline)

    def _is_readable(self) -> bool:
        """Wait a moment for the worker to speak. A moment that it spends on compiling does not count."""
        end = min(time.monotonic() + POLL_S, self._deadline)
        while time.monotonic() < end:
            self._listener.tick()
            seconds_left = max(end - time.monotonic(), 0)
            readable, _, _ = select.select([self._channel], [], [], min(self._listener.tick_s, seconds_left))
            if readable:
                return True
        if self._compiling_s > 0 and self._is_compiling():
            self._compiling_s -= POLL_S
            self._deadline += POLL_S
        return False

    def _is_compiling(self) -> bool:
        return any(name.startswith(COMPILERS) for name in self._process.descendants())

    @contextmanager
    def _faults_of_the_socket(self) -> Iterator[None]:
        """Turn what the socket raises into the worker's hang or crash."""
        try:
            yield
        except TimeoutError:
            self._dump_stack()
            raise _Broken(FaultKind.HANG, f"no answer after {time.monotonic() - self._started:.0f} s") from None
        except (EOFError, ConnectionError):
            raise _Broken(FaultKind.CRASH, _ending(self._process.wait(DYING_S))) from None
        except Exception as error:  # something else has written to the worker's socket
            raise _Broken(FaultKind.CRASH, f"the worker's answer made no sense: {error!r}") from None

    def _dump_stack(self) -> None:
        self._process.send_signal(signal.SIGUSR1)
        self._process.send_signal(signal.SIGCONT)  # a stopped process takes the signal only once it runs
        time.sleep(STACK_S)


@contextmanager
def head_start() -> Iterator[WorkerProcess]:
    """A spare worker that imports torch while its caller starts. On `cpu` it then lists and runs the first probes."""
    env = Cpu().environment(watcher=False)
    with tempfile.TemporaryDirectory() as folder, WorkerProcess(env, Path(folder), imports=["torch"]) as worker:
        yield worker


def _ending(status: int | None) -> str:
    """How the worker ended. Its guard gives a signal as 128 and its number, as a shell does."""
    with suppress(ValueError):
        if status is not None and status > 128:
            return f"the worker died of {signal.Signals(status - 128).name}"
    return f"{EXITED} {status}"
