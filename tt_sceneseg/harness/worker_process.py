"""The run's end of a worker: start it, ask it, and say what became of it."""

import os
import re
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from tt_sceneseg import device
from tt_sceneseg.guard import Guarded
from tt_sceneseg.harness import wire

Kind = Literal["hang", "crash", "error", "wrong_result", "open_failed", "busy", "unsupported"]
OPERATION_TIMEOUT_S = {"card": 10, "sim": 300}  # ttnn's limit on a wait for the device; compiling does not count
SIMULATOR_LIMIT = re.compile(
    r"ERROR: ((?:Unimplemented|Unsupported|Untested)Functionality|MissingSpecification).*"  # ttsim
    r"|framework/.*\n(?:  .*\n)*((?:NotImplemented|ZeroDivision)Error.*)"  # wolfpine
)
LAST_WORDS = re.compile(r".*(?:ERROR: |Watcher stopped|TT_THROW|TT_FATAL|what\(\)).*")


class Fault(Exception):
    """An attempt that did not pass. `error` is a Python exception in the worker, and `crash` its death."""

    def __init__(self, kind: Kind, reason: str, stage: str | None = None, evidence: Path | None = None) -> None:
        super().__init__(kind, reason, stage, evidence)
        self.kind, self.reason, self.stage, self.evidence = kind, reason, stage, evidence

    def __str__(self) -> str:
        return self.reason + (f" (at {self.stage})" if self.stage else "")

    @property
    def worth_retrying(self) -> bool:
        return self.kind in ("hang", "crash", "error", "open_failed")


def worker_environment(backend: str, watcher: bool) -> dict[str, str]:
    env = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}  # spinning threads make torch 50 times slower on a busy host
    if backend == "cpu":
        return env
    env = device.ttnn_defaults(backend) | env
    if not watcher:
        env.pop("TT_METAL_WATCHER", None)  # any value turns it on, 0 too
    elif not device.is_wolfpine() or backend == "card":
        env.setdefault("TT_METAL_WATCHER", "2")
    env.setdefault("TT_METAL_OPERATION_TIMEOUT_SECONDS", str(OPERATION_TIMEOUT_S[backend]))
    if backend == "sim":
        env["TT_METAL_SIMULATOR"] = str(Path(env["TT_METAL_SIMULATOR"]).absolute())
    else:
        env.pop("TT_METAL_SIMULATOR", None)
        if shutil.which("tt-triage"):
            env.setdefault("TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE", "tt-triage > triage.txt 2>&1")
    return env


class WorkerProcess:
    """It works in `folder`, so its output, its stack, the watcher's log and triage output all end up there."""

    def __init__(self, backend: str, index: int, watcher: bool, folder: Path, lock: int) -> None:
        self.watcher, self.folder = watcher, folder
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-u", "-m", "tt_sceneseg.worker", str(theirs.fileno()), backend, str(index)]
            # With the lock inherited, the card is free only when the last process that could touch it is gone.
            env, keep = worker_environment(backend, watcher), (theirs.fileno(), lock)
            self._process = Guarded(command, folder / "output.log", env, folder, keep)

    def ask(self, message: wire.Request | str, deadline: float) -> Any:
        """The answer, or a Fault. After any fault but a backend's own refusal, the worker is dead."""
        stage, started = f"device {message}" if isinstance(message, str) else "sending the request", time.monotonic()
        try:
            wire.send(self._channel, message, deadline)
            while (reply := wire.receive(self._channel, deadline))[0] == "stage":
                stage = reply[1]
        except TimeoutError:
            self._dump_stack()
            raise self._fault("hang", f"no answer after {time.monotonic() - started:.0f} s", stage) from None
        except (EOFError, ConnectionError):
            raise self._fault("crash", _ending(self._process.wait(2)), stage) from None
        if reply[0] == "done":
            return reply[1]
        if reply[0] == "unsupported":
            raise Fault("unsupported", reply[1])
        raise self._fault("hang" if reply[0] == "hung" else "error", reply[1], stage)

    @property
    def alive(self) -> bool:
        return self._channel.fileno() != -1

    def close(self, seconds: float) -> None:
        """Let it close the device, then make sure that it is gone."""
        with suppress(Fault, OSError):
            if self.alive and seconds:
                self.ask("close", time.monotonic() + seconds)
                shutil.rmtree(self.folder / "generated", ignore_errors=True)
        self._kill()

    def _kill(self) -> None:
        self._process.stop()
        self._channel.close()

    def _dump_stack(self) -> None:
        self._process.send_signal(signal.SIGUSR1)
        self._process.send_signal(signal.SIGCONT)  # a stopped process takes the signal only once it runs
        time.sleep(0.3)

    def _fault(self, kind: Kind, reason: str, stage: str) -> Fault:
        self._kill()
        output = ""
        with suppress(OSError), (self.folder / "output.log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 20_000))
            output = log.read().decode(errors="replace")
        if limit := SIMULATOR_LIMIT.search(output):
            kind, reason = "unsupported", f"the simulator does not model this: {limit[2] or limit[0]}"
        elif kind == "crash" and (words := LAST_WORDS.findall(output)):
            reason = f"{reason}: {words[0].strip()[:300]}"
        with suppress(OSError):
            (self.folder / "stage.txt").write_text(f"{stage}\n{kind}: {reason}\n")
        return Fault(kind, reason, stage, self.folder)


def _ending(status: int | None) -> str:
    with suppress(ValueError):
        if status is not None and status > 128:
            return f"the worker died of {signal.Signals(status - 128).name}"
    return f"the worker exited with status {status}"
