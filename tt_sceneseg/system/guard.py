"""Run a command so that neither it nor any descendant outlives us, even if we get SIGKILL.

The command's parent is a small guard process, this file run as a script. The guard holds one end of a pipe, and we
the other. When the pipe closes or the command ends, the guard kills whatever is left. It is a subreaper, so a
descendant that detaches itself is still its own.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PR_SET_CHILD_SUBREAPER = 36
LOG_BYTES, KEPT_BYTES = 8 << 20, 1 << 20  # a longer log keeps this much of each end
AT_REST = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
# Run by its path: the working directory may have modules of any name, and PYTHONPATH another commit of this package.
START = f"import sys; del sys.path[0]; import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
UNKILLABLE_S = 3  # a process stuck in the driver ignores SIGKILL; the guard goes on trying, and we go on without it


class Guarded:
    """`keep` are file descriptors that the command inherits. With `grace_s`, SIGTERM comes that long before SIGKILL."""

    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        keep: Sequence[int] = (),
        grace_s: float = 0,
    ) -> None:
        self._grace_s = grace_s
        log.parent.mkdir(parents=True, exist_ok=True)
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        with log.open("ab") as output, os.fdopen(theirs):
            self._guard = subprocess.Popen(
                [sys.executable, "-c", START, str(theirs), str(grace_s), *command],
                stdin=subprocess.DEVNULL,
                stdout=output,  # a child that held our own stdout would keep a killed flow run `Running`
                stderr=output,
                env=env,
                cwd=cwd,
                pass_fds=(theirs, *keep),
                start_new_session=True,
            )

    def wait(self, seconds: float = 0) -> int | None:
        """The command's exit status, 128 + N for signal N, or None if it is still running."""
        with suppress(subprocess.TimeoutExpired):
            self._guard.wait(seconds)
        return self._guard.returncode

    def send_signal(self, number: int) -> None:
        with suppress(psutil.Error, ValueError):
            if self.wait() is None:
                min(psutil.Process(self._guard.pid).children(), key=psutil.Process.create_time).send_signal(number)

    def descendants(self) -> list[str]:
        """The names of the command and of all that it has started."""
        names = []
        with suppress(psutil.Error):
            for process in psutil.Process(self._guard.pid).children(recursive=True) if self.wait() is None else ():
                with suppress(psutil.Error):
                    names.append(process.name())
        return names

    def end_children(self, seconds: float) -> None:
        """Send SIGTERM to what the command itself has started, and give that some time."""
        with suppress(psutil.Error):
            commands = psutil.Process(self._guard.pid).children() if self.wait() is None else []
            children = [child for command in commands for child in command.children()]
            for child in children:
                child.terminate()
            psutil.wait_procs(children, seconds)

    def stop(self) -> None:
        self._lifeline.close()
        self.wait(self._grace_s + UNKILLABLE_S)


@contextmanager
def _writers_paused() -> Iterator[None]:
    """A process stops only after the write that it is in. One that is stuck in the driver gets a second."""
    paused, end = [], time.monotonic() + 1
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.status() not in AT_REST:
                process.suspend()
                paused.append(process)
                while process.status() not in AT_REST and time.monotonic() < end:
                    time.sleep(0.001)
    try:
        yield
    finally:
        for process in paused:
            with suppress(psutil.Error):
                process.resume()


def _cap(log: Path) -> None:
    """Cut the middle out. Writers append, so they go on at the new end. What they wrote meanwhile would be lost."""
    with suppress(OSError):
        if log.stat().st_size > LOG_BYTES:
            with _writers_paused(), log.open("r+b") as stream:
                stream.seek(-KEPT_BYTES, os.SEEK_END)
                tail = stream.read()
                stream.seek(KEPT_BYTES)
                stream.write(b"\n[The middle of this log is cut out.]\n" + tail)
                stream.truncate()


def _guard(lifeline: int, grace_s: float, command: Sequence[str]) -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    told_to_stop = []
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.append(True))
    os.set_inheritable(lifeline, False)
    try:
        child = subprocess.Popen(command, close_fds=False)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}")
        return 127
    while child.poll() is None and not told_to_stop and not select.select([lifeline], [], [], 0.05)[0]:
        _cap(Path(f"/proc/{child.pid}/fd/1"))  # wherever its output goes by now
    if grace_s:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace_s)
    status = child.poll()
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    _cap(Path("/proc/self/fd/1"))
    status = -signal.SIGKILL if status is None else status
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(_guard(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
