"""The only process that runs a probe's code or touches a device. A hung ttnn call can only be ended by killing it.

`python -m tt_sceneseg.worker.main SOCKET [MODULE...]`, started by `harness.worker_process`. It answers each
message with any number of Stages and Measurements, and then with a Fault or ("done", result).
"""

import faulthandler
import importlib
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from tt_sceneseg.contract.case import Context
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.worker import loader, wire
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.exceptions import fault_of
from tt_sceneseg.worker.messages import Activity, Blame, Job, Probe, Request


class Worker:
    """A message is the name of a method and its arguments."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._pid = channel, os.getpid()
        self._progress = Announcer(self._send)
        self._keep_stacks()

    def move(self, folder: Path) -> None:
        """Work in this folder from now on."""
        os.chdir(folder)
        with Path("output.log").open("ab") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        self._keep_stacks()

    def list_cases(self, target: Target, context: Context, probe: Probe) -> list[Job]:
        return loader.jobs_of(probe, context, target)

    def open(self, target: Target, context: Context, watcher: bool) -> dict[str, str]:
        from tt_sceneseg.worker.session import Session  # brings torch, which listing a probe file may not need

        self._progress.enter(Activity("device open", Blame.DEVICE))
        self._session = Session(target, context, watcher, self._progress)
        return self._session.facts

    def health(self) -> None:
        self._progress.enter(Activity("device health", Blame.DEVICE))
        self._session.health()

    def profile(self, preset: str) -> list[dict[str, Any]]:
        return self._session.profile(preset)

    def segment(self, pixels: Any, preset: str) -> Any:
        return self._session.segment(pixels, preset)

    def close(self) -> None:
        self._session.close()

    def serve(self, request: Request) -> None:
        for piece in self._session.serve(request):
            self._send(piece)

    def _send(self, message: Any) -> None:
        if os.getpid() != self._pid:  # a child that a probe forked has come back here, and must not speak for us
            os._exit(0)
        wire.send(self._channel, message)

    def _keep_stacks(self) -> None:
        self._stacks = stacks = Path("stack.txt").open("w", errors="backslashreplace")  # noqa: SIM115
        faulthandler.enable(stacks)
        faulthandler.register(signal.SIGUSR1, stacks)  # a C handler, so it runs while Python is stuck in native code

    def answer(self) -> None:
        name, *arguments = wire.receive(self._channel)
        self._progress.stage = Activity(name, Blame.SETUP)
        try:
            self._send(("done", getattr(self, name)(*arguments)))
        except BaseException as error:  # a probe's sys.exit() too
            with suppress(OSError):
                traceback.print_exc(file=self._stacks)
                self._stacks.flush()
            self._send(fault_of(error, self._progress.stage))


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    worker = Worker(channel)
    for module in sys.argv[2:]:
        importlib.import_module(module)
    with suppress(EOFError, ConnectionError):
        while True:
            worker.answer()
    os._exit(0)  # ttnn can crash or hang in its exit handlers


if __name__ == "__main__":
    main()
