"""Runs a command so that neither it nor any descendant outlives us, even if we get SIGKILL.

The command's parent is a small guard process, which is this file run as a script. The guard holds one end of a pipe,
the lifeline, and we hold the other. When the lifeline closes or the command ends, the guard kills whatever is left. It
is a subreaper, so a descendant that detaches itself is still its own. It also keeps the command's log from growing
without end.

`Guarded` runs in our process. Everything after it runs in the guard, which imports nothing of this package.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil

# The guard is run by its path: the working directory may have modules of any name, and PYTHONPATH may have another
# commit of this package.
START_GUARD = f"import sys; del sys.path[0]; import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
PR_SET_CHILD_SUBREAPER = 36  # from Linux's prctl.h

UNKILLABLE_S = 3  # A process stuck in the driver ignores SIGKILL. The guard goes on trying, and we go on without it.
PAUSING_S = 1  # for the processes to pause, which one that is stuck in the driver never does
WATCH_INTERVAL_S = 0.05
KILL_INTERVAL_S = 0.02
PAUSE_INTERVAL_S = 0.001

LOG_BYTES = 8 * 2**20  # A log that is longer than this loses its middle.
KEPT_BYTES = 2**20  # of each of its ends
AT_REST = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)

# Exit statuses, as a shell gives them.
CANNOT_START = 127
SIGNAL_BASE = 128


class Guarded:
    """A running command under a guard. Its output is appended to `log`. With no log, it has our own three streams.

    `keep` are file descriptors that the command inherits. With `grace_s`, SIGTERM comes that long before SIGKILL.
    """

    def __init__(
        self,
        command: Sequence[str],
        log: Path | None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        keep: Sequence[int] = (),
        grace_s: float = 0,
    ) -> None:
        self._grace_s = grace_s
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
        guards_end, our_end = os.pipe()
        self._lifeline = os.fdopen(our_end, "wb")
        # Our copy of the guard's end is opened as a file only so that it is closed afterwards.
        with log.open("ab") if log else nullcontext() as output, os.fdopen(guards_end):
            self._guard = subprocess.Popen(
                [sys.executable, "-c", START_GUARD, str(guards_end), str(grace_s), str(log or ""), *command],
                stdin=subprocess.DEVNULL if log else None,
                stdout=output,  # A child that held our own stdout would keep a killed flow run `Running`.
                stderr=output,
                env=env,
                cwd=cwd,
                pass_fds=(guards_end, *keep),
                start_new_session=True,
            )

    def wait(self, seconds: float = 0) -> int | None:
        """Returns the command's exit status, 128 + N for signal N, or None if it still runs after that time."""
        with suppress(subprocess.TimeoutExpired):
            self._guard.wait(seconds)
        return self._guard.returncode

    def send_signal(self, number: int) -> None:
        """Sends a signal to the command itself, if it still runs."""
        children = self._children_of_guard()
        if not children:
            return
        with suppress(psutil.Error):
            command = min(children, key=psutil.Process.create_time)  # The others are orphans that the guard adopted.
            command.send_signal(number)

    def descendants(self) -> list[str]:
        """Returns the names of the command and of all that it has started, as far as they still run."""
        names = []
        for process in self._children_of_guard(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:  # The guard reaps its orphans only at the end.
                    names.append(process.name())
        return names

    def end_descendants(self, names: tuple[str, ...]) -> None:
        """Sends SIGTERM to each descendant whose name starts with one of these."""
        for process in self._children_of_guard(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith(names):
                    process.terminate()

    def end_children(self, seconds: float) -> None:
        """Sends SIGTERM to what the command itself has started, and waits that long for them to end."""
        with suppress(psutil.Error):
            children = [child for command in self._children_of_guard() for child in command.children()]
            for child in children:
                child.terminate()
            psutil.wait_procs(children, seconds)

    def stop(self) -> None:
        """Has the guard end the command and all that it has started, and waits for that."""
        self._lifeline.close()
        self.wait(self._grace_s + UNKILLABLE_S)

    def _children_of_guard(self, recursive: bool = False) -> list[psutil.Process]:
        if self.wait() is not None:
            return []  # The guard has ended, and its id may be another process's by now.
        try:
            return psutil.Process(self._guard.pid).children(recursive=recursive)
        except psutil.Error:
            return []


def _run_guard(lifeline: int, grace_s: float, has_log: bool, command: Sequence[str]) -> int:
    """Runs the command until it ends, the lifeline closes or SIGTERM comes. Returns the command's exit status."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    told_to_stop = False

    def note_sigterm(*_: object) -> None:
        nonlocal told_to_stop
        told_to_stop = True

    signal.signal(signal.SIGTERM, note_sigterm)
    # A script that starts us with `&` has SIGINT ignored, and the command would inherit that.
    # Prefect's worker ends by sending itself SIGINT.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.set_inheritable(lifeline, False)
    try:
        child = subprocess.Popen(command, close_fds=False)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}")
        return CANNOT_START

    while child.poll() is None and not told_to_stop:
        if _closes_within(lifeline, WATCH_INTERVAL_S):
            break
        if has_log:
            _cut_if_too_long(Path(f"/proc/{child.pid}/fd/1"))  # wherever its output goes by now

    if grace_s:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace_s)
    returncode = child.poll()
    _kill_descendants()
    if has_log:
        _cut_if_too_long(Path("/proc/self/fd/1"))
    return _as_exit_status(returncode)


def _closes_within(lifeline: int, seconds: float) -> bool:
    """Waits for the other end to close. Nothing is ever written to the lifeline, so only that makes it readable."""
    readable, _, _ = select.select([lifeline], [], [], seconds)
    return bool(readable)


def _kill_descendants() -> None:
    """Kills and reaps until no descendant is left, since one may start another before it dies."""
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(KILL_INTERVAL_S)
        _reap_ended_children()


def _reap_ended_children() -> None:
    with suppress(ChildProcessError):
        while True:
            pid, _ = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return


def _as_exit_status(returncode: int | None) -> int:
    """Turns Popen's return code into a shell's exit status. None is for a command that ran until it was killed."""
    if returncode is None:
        return SIGNAL_BASE + signal.SIGKILL
    if returncode < 0:
        return SIGNAL_BASE + abs(returncode)
    return returncode


def _cut_if_too_long(log: Path) -> None:
    """Cuts the middle out of a long log.

    Its writers append, so they go on at the new end. They are paused, since what they wrote meanwhile would be lost.
    """
    with suppress(OSError):
        if log.stat().st_size <= LOG_BYTES:
            return
        with _descendants_paused(), log.open("r+b") as stream:
            stream.seek(-KEPT_BYTES, os.SEEK_END)
            tail = stream.read()
            stream.seek(KEPT_BYTES)
            stream.write(b"\n[The middle of this log is cut out.]\n" + tail)
            stream.truncate()


@contextmanager
def _descendants_paused() -> Iterator[None]:
    """Pauses every descendant for the block. It waits for each, since a process first finishes the write it is in."""
    paused = []
    deadline = time.monotonic() + PAUSING_S
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.status() in AT_REST:
                continue
            process.suspend()
            paused.append(process)
            while process.status() not in AT_REST and time.monotonic() < deadline:
                time.sleep(PAUSE_INTERVAL_S)
    try:
        yield
    finally:
        for process in paused:
            with suppress(psutil.Error):
                process.resume()


if __name__ == "__main__":
    lifeline, grace_s, log, *command = sys.argv[1:]
    sys.exit(_run_guard(int(lifeline), float(grace_s), bool(log), command))
