"""The worker's process. It is a process of its own because a hung ttnn call can only be ended by killing it.

`harness/worker_process.py` starts it as `python -m tt_sceneseg.worker.main SOCKET [MODULE...]`. The run sends it the
name of a method of `Worker` and its arguments. It answers with any number of `Activity`, `Progress`,
`Measurement` and `Wanted`, and then with `Done` or a `Fault`.
"""

import faulthandler
import gc
import importlib
import os
import pkgutil
import signal
import socket
import sys
import traceback
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from tt_sceneseg.contract.context import ASKER, BaseContext, Supply
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import loader, wire
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.exceptions import fault_of
from tt_sceneseg.worker.messages import Activity, Blame, Done, Job, Measurement, Probe, Request, SizesAsked, Wanted


class Worker:
    """Its public methods are what the run can ask of it."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._announcer = Announcer(self._send)
        self._probe: Probe | None = None  # whose code ran last
        self._keep_stacks()
        ASKER.connect(self._ask_run)
        ASKER.tell_run = self._announcer.report

    def move(self, folder: Path) -> None:
        """Work in this folder from now on."""
        os.chdir(folder)
        with Path("output.log").open("ab") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        self._keep_stacks()

    def list_cases(
        self, target: Target, context: BaseContext, probe: Probe, sizes: SizesAsked | None = None
    ) -> list[Job]:
        self._announcer.enter(Activity("listing the cases", Blame.SETUP))
        self._attend_to(probe)
        return loader.jobs_of(probe, context, target, sizes)

    def open(self, target: Target, context: BaseContext, watcher: bool) -> dict[str, str]:
        """Open the device, and return the result columns that describe it."""
        from tt_sceneseg.worker.session import Session  # it brings torch, which listing a probe file may not need

        self._announcer.enter(Activity("device open", Blame.DEVICE))
        self._session = Session(target, context, watcher, self._announcer)
        return self._session.facts

    def health(self) -> None:
        self._announcer.enter(Activity("device health", Blame.DEVICE))
        self._session.prove_healthy()

    def serve(self, request: Request) -> None:
        """Carry out one step of a case."""
        self._attend_to(request.job.probe)
        for piece in self._session.serve(request):
            self._send(piece)

    def call(self, function: str, *arguments: Any) -> Any:
        """Call `module:function` with the session and these arguments. This is for device work that is no case."""
        return pkgutil.resolve_name(function)(self._session, *arguments)

    def watch(self, folder: Path, watcher: bool) -> None:
        """Get ready to serve the rounds of `check --watch`. `folder` is shared with the run."""
        from tt_sceneseg.worker.watch.rounds import Rounds

        self._rounds = Rounds(self._session, folder, watcher)

    def forget(self, changed: Collection[Path]) -> bool:
        """Forget the probes, after these files have changed. Returns False if only a new worker can."""
        return self._rounds.forget(changed)

    def soil_ahead(self) -> None:
        self._rounds.soil_ahead()

    def accuracy(self, job: Job, variant: str) -> Measurement:
        """Check one variant as far as its accuracy."""
        self._attend_to(job.probe)
        return self._rounds.accuracy(job, variant)

    def close(self) -> None:
        self._session.close()

    def answer(self) -> None:
        """Wait for one message from the run, and answer it."""
        method, *arguments = wire.receive(self._channel)
        self._announcer.activity = Activity(method, Blame.SETUP)
        try:
            self._send(Done(getattr(self, method)(*arguments)))
        except BaseException as error:  # a probe's sys.exit() too
            with suppress(OSError):
                traceback.print_exc(file=self._stacks)
                self._stacks.flush()
            self._send(fault_of(error, self._announcer.activity))

    def _attend_to(self, probe: Probe) -> None:
        """Each probe asks for its supplies itself, so that the run knows whose rows depend on them."""
        if probe != self._probe:
            self._probe = probe
            ASKER.connect(self._ask_run)

    def _ask_run(self, supply: Supply) -> Any:
        if os.getpid() != self._pid:
            raise ProbeError(f"a forked process cannot ask for the {supply}; read them before the fork")
        self._send(Wanted(supply))
        return wire.receive(self._channel)

    def _send(self, message: Any) -> None:
        if os.getpid() != self._pid:  # a child that a probe forked has come back here, and must not speak for us
            os._exit(0)
        wire.send(self._channel, message)

    def _keep_stacks(self) -> None:
        """Have the Python stack written to `stack.txt` at a crash, and when the run sends SIGUSR1."""
        stacks = Path("stack.txt").open("w", errors="backslashreplace")  # noqa: SIM115
        faulthandler.enable(stacks)
        faulthandler.register(signal.SIGUSR1, stacks)  # a C handler, so it runs while Python is stuck in native code
        self._stacks = stacks


def main() -> None:
    descriptor, *early_imports = sys.argv[1:]
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    worker = Worker(channel)
    gc.disable()  # importing torch makes many objects and no garbage
    for module in early_imports:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    with suppress(EOFError, ConnectionError):
        while True:
            worker.answer()
    os._exit(0)  # ttnn can crash or hang in its exit handlers


if __name__ == "__main__":
    main()
