"""The only process of a run that touches a device. A hung ttnn call cannot be interrupted, so this is what gets killed.

`python -m tt_sceneseg.worker SOCKET BACKEND DEVICE`, started by `harness.worker_process`. It answers each message with
any number of ("stage", text), and then ("done", result), or "unsupported", "hung" or "error" with a text.
"""

import faulthandler
import gc
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tt_sceneseg import device
from tt_sceneseg.errors import UnsupportedError
from tt_sceneseg.harness import wire

if TYPE_CHECKING:
    from tt_sceneseg.backends.base import Backend
    from tt_sceneseg.harness.trial import Subject, Trial


class Worker:
    """Imports come late, so that a stack can be had even from a worker that hangs in one."""

    backend: "Backend"

    def __init__(self, channel: socket.socket, backend: str, index: int) -> None:
        self._channel, self._name, self._index = channel, backend, index
        self._device: Any = None
        self._case: tuple[str, str] | None = None
        self._subject: Subject | None = None
        self._trials: dict[str, Trial] = {}

    def stage(self, text: str) -> None:
        wire.send(self._channel, ("stage", text))

    def open(self) -> dict[str, Any]:
        import torch

        torch.set_grad_enabled(False)
        if self._name == "cpu":
            from tt_sceneseg.backends.torch_cpu import TorchBackend

            self.backend = TorchBackend()
            self.health()
            facts = {"arch": os.uname().machine}
        else:
            self._device = device.open_unlocked(self._name, self._index)
            from tt_sceneseg.backends.program import grid_of
            from tt_sceneseg.backends.ttnn_device import TtnnBackend

            self.backend = TtnnBackend(self._device)
            facts = {"arch": self._device.arch().name.lower(), "grid": "{}x{}".format(*grid_of(self._device))}
        gc.freeze()  # the memory check collects garbage, and need not walk every imported module
        return facts

    def health(self) -> None:
        from tt_sceneseg.harness.measure import prove_healthy

        prove_healthy(self.backend)

    def close(self) -> None:
        self._trials.clear()
        self._subject = None
        if self._device is not None:
            device.close_device(self._device)

    def serve(self, request: wire.Request) -> Any:
        from tt_sceneseg.harness import measure
        from tt_sceneseg.harness.trial import Subject, Trial

        if self._case != (request.probe.spec, request.case) or self._subject is None:
            self.stage("making the inputs")
            self._trials.clear()
            self._subject = None
            gc.collect()
            cases = {case.id: case for case in request.probe.cases(request.context)}
            self._subject, self._case = (
                Subject(request.context, cases[request.case]),
                (request.probe.spec, request.case),
            )
        for variant in request.variants:
            if variant not in self._trials or request.step != "timing":
                self.stage(f"{variant}: set-up")
                self._trials[variant] = Trial(self.backend, self._subject, variant)
        trials = [self._trials[variant] for variant in request.variants]
        if request.step == "timing":
            return measure.time_side_by_side(trials, self.stage)
        return measure.examine(trials[0], self.stage, brief=request.step == "watcher")


def main() -> None:
    stacks = Path("stack.txt").open("w")  # noqa: SIM115
    faulthandler.enable(stacks)
    faulthandler.register(signal.SIGUSR1, stacks)  # a C handler, so it runs while Python is stuck in native code
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    worker = Worker(channel, sys.argv[2], int(sys.argv[3]))
    with suppress(EOFError, ConnectionError):
        while True:
            message = wire.receive(channel)
            try:
                reply = ("done", getattr(worker, message)() if isinstance(message, str) else worker.serve(message))
            except UnsupportedError as error:
                reply = ("unsupported", str(error))
            except Exception as error:
                with suppress(OSError):
                    traceback.print_exc(file=stacks)
                    stacks.flush()
                # When ttnn's time-out fires, the clean-up after it often raises too, and hides it.
                hung = "TIMEOUT: device timeout" in traceback.format_exc()
                text = " ".join(f"{type(error).__name__}: {error}".partition("backtrace:")[0].split())[:600]
                reply = ("hung" if hung else "error", text)
            wire.send(channel, reply)
    os._exit(0)  # ttnn can crash or hang in its exit handlers


if __name__ == "__main__":
    main()
