"""The run's end of a worker: start it, ask it, and say what became of it."""

import os
import re
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tt_sceneseg.hardware.target import Cpu
from tt_sceneseg.harness import stuck
from tt_sceneseg.system.guard import Guarded
from tt_sceneseg.worker import wire
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Measurement

SIMULATOR_LIMIT = re.compile(
    r"ERROR: ((?:Unimplemented|Unsupported|Untested)Functionality|MissingSpecification).*"  # ttsim
    r"|framework/.*\n(?:  .*\n)*((?:NotImplemented|ZeroDivision)Error.*)"  # wolfpine
)
LAST_WORDS = re.compile(r".*(?:ERROR: |Watcher stopped|TT_THROW|TT_FATAL|what\(\)).*")
WATCHER_TRIP = re.compile(r"Watcher (?:stopped|detected)")
COMPILER = re.compile("riscv|cc1plus|lto1")
POLL_S = 1


class Reply(NamedTuple):
    result: Any  # or a Fault
    measurement: Measurement


class WorkerProcess:
    """It works in `folder`, so its output, its stack, the watcher's log and triage output all end up there."""

    def __init__(
        self, env: Mapping[str, str], folder: Path, keep: Sequence[int] = (), imports: Sequence[str] = ()
    ) -> None:
        self.folder, self.family = folder, ""  # that of the probes which it has loaded
        self._channel, theirs = socket.socketpair()
        env = {**env, "TT_METAL_LOGS_PATH": str(folder)}  # where ttnn writes them, and where triage looks
        with theirs:
            command = [sys.executable, "-u", "-m", "tt_sceneseg.worker.main", str(theirs.fileno()), *imports]
            self._process = Guarded(command, folder / "output.log", env, folder, (theirs.fileno(), *keep))

    def __enter__(self) -> "WorkerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def alive(self) -> bool:
        return self._channel.fileno() != -1

    def ask(
        self, message: tuple[Any, ...], deadline: float, compiling_s: float = 0, tick: Callable[[], None] = lambda: None
    ) -> Reply:
        """Call a method of `worker.main.Worker`. After a fault that may have harmed it, the worker is dead.

        Up to `compiling_s` spent in the kernel compiler are added to the deadline. `tick` is called while it waits.
        """
        stage, measurement, started = Activity("start-up", Blame.SETUP), Measurement(), time.monotonic()
        latest = deadline + compiling_s

        def receive() -> Any:
            nonlocal deadline
            tick()
            while not select.select([self._channel], [], [], min(POLL_S, max(deadline - time.monotonic(), 0)))[0]:
                tick()
                if deadline < latest and any(map(COMPILER.match, self._process.descendants())):
                    deadline += POLL_S
                if time.monotonic() >= deadline:
                    raise TimeoutError
            return wire.receive(self._channel, deadline)

        try:
            wire.send(self._channel, message, deadline)
            while isinstance(answer := receive(), Activity | Measurement):
                if isinstance(answer, Activity):
                    stage = answer
                else:
                    measurement += answer
            if not isinstance(answer, Fault):
                return Reply(answer[1], measurement)
            fault = answer
        except TimeoutError:
            self._dump_stack()
            fault = Fault(FaultKind.HANG, f"no answer after {time.monotonic() - started:.0f} s", stage)
        except (EOFError, ConnectionError):
            fault = Fault(FaultKind.CRASH, _ending(self._process.wait(2)), stage)
        except Exception as error:  # something else has written to the worker's socket
            fault = Fault(FaultKind.CRASH, f"the worker's answer made no sense: {error!r}", stage)
        if fault.may_have_harmed_the_device or fault.kind is FaultKind.COMPILE_ERROR:
            self.kill()
            fault = self._explained(fault)
        return Reply(replace(fault, evidence=self.folder), measurement)

    def move(self, folder: Path, deadline: float) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.ask(("move", folder), deadline)

    def close(self, seconds: float) -> None:
        """Let it close the device, then make sure that it is gone."""
        if self.alive and seconds and self.ask(("close",), time.monotonic() + seconds).result is None:
            shutil.rmtree(self.folder / "generated", ignore_errors=True)
        self.kill()

    def kill(self) -> None:
        self._process.stop()
        self._channel.close()

    def _dump_stack(self) -> None:
        self._process.send_signal(signal.SIGUSR1)
        self._process.send_signal(signal.SIGCONT)  # a stopped process takes the signal only once it runs
        time.sleep(0.3)

    def _explained(self, fault: Fault) -> Fault:
        output = ""
        with suppress(OSError), (self.folder / "output.log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 20_000))
            output = log.read().decode(errors="replace")
        if limit := SIMULATOR_LIMIT.search(output):
            reason = f"the simulator does not model this: {limit[2] or limit[0]}"
            fault = Fault(FaultKind.UNSUPPORTED, reason, fault.stage._replace(blame=Blame.SIMULATOR))
        elif fault.kind is FaultKind.CRASH and (words := LAST_WORDS.findall(output)):
            fault = replace(fault, reason=f"{fault.reason}: {words[0].strip()[:300]}")
        elif fault.kind is FaultKind.HANG and (cores := stuck.explain(self.folder)):
            fault = replace(
                fault, reason=f"{cores} ({'ttnn timed out' if 'TIMEOUT' in fault.reason else fault.reason})"
            )
        fault = replace(fault, by_watcher=bool(WATCHER_TRIP.search(output)))
        with suppress(OSError):
            (self.folder / "stage.txt").write_text(f"{fault.stage}\n{fault.kind.value}: {fault.reason}\n", "utf-8")
        return fault


@contextmanager
def head_start() -> Iterator[WorkerProcess]:
    """A worker that imports torch while its caller starts. On `cpu` it then lists the first probes, and runs them."""
    env = Cpu().environment(watcher=False)
    with tempfile.TemporaryDirectory() as folder, WorkerProcess(env, Path(folder), imports=["torch"]) as worker:
        yield worker


def _ending(status: int | None) -> str:
    with suppress(ValueError):
        if status is not None and status > 128:
            return f"the worker died of {signal.Signals(status - 128).name}"
    return f"the worker exited with status {status}"
