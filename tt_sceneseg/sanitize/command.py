"""Runs the user's command with the sanitizer inside it, under the device's lock and the hang protocol."""

import os
import shlex
import shutil
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tt_sceneseg.hardware import card, locks
from tt_sceneseg.hardware.target import SIMULATOR, Target, target_named
from tt_sceneseg.hardware.target.simulators import downloaded_ttsim
from tt_sceneseg.hardware.target.with_ttnn import QUIET_TTNN, WATCHER
from tt_sceneseg.harness import stuck
from tt_sceneseg.harness.supervisor import TASK_S, Supervisor
from tt_sceneseg.harness.worker_process import COMPILERS
from tt_sceneseg.sanitize import journal, start
from tt_sceneseg.sanitize.journal import Checked, Running
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import Guarded
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind

TTNN_TIMEOUT = "TT_METAL_OPERATION_TIMEOUT_SECONDS"
ON_TTNN_TIMEOUT = "TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"
TIMED_OUT = "timed-out"  # a file that appears when ttnn has given up a wait for the device
# Only the watcher's waypoints are wanted. Its other checks would stop programs that run without us.
WATCHER_CHECKS = ("ASSERT", "CB_SANITIZE", "DISPATCH", "ETH", "PAUSE", "RING_BUFFER", "SANITIZE_NOC", "STACK_USAGE")
POLL_S = 0.2
LAST_WORDS_S = 5  # for a command that has been interrupted


@dataclass
class CommandRun:
    """How the command went."""

    checked: list[Checked] = field(default_factory=list)
    status: int | None = None  # its exit status, unless it hung or was stopped
    was_stopped: bool = False  # by Ctrl-C or SIGTERM
    cut_short: Running | None = None  # the run in which it hung or died
    stuck_cores: str | None = None
    recovery: str | None = None  # what was done for the device


def target_for(backend: str, device: int) -> Target:
    """Choose the device that the command is to see."""
    target = target_named(_likeliest_backend() if backend == "auto" else backend, device).located()
    target.require_device()
    return target


def _likeliest_backend() -> str:
    """ttnn itself takes the simulator if its variable is set. With no device at all, the command may find its own."""
    if os.environ.get(SIMULATOR):
        return "sim"
    if card.installed():
        return "card"
    return "sim" if downloaded_ttsim().exists() else "cpu"


def run(
    words: Sequence[str], target: Target, supervisor: Supervisor, folder: Path, timeout: float | None
) -> CommandRun:
    """Run the command until it ends or hangs. `folder` is for our own files."""
    if not shutil.which(words[0]):
        raise InputError(f"there is no command {words[0]!r}; give one as in `sanitize -- python my_script.py`")
    (folder / journal.FILE).touch()
    process = Guarded(words, log=None, env=_environment(target, folder, timeout))
    command_run = CommandRun()
    try:
        _follow(process, folder, timeout or TASK_S, command_run)
    except KeyboardInterrupt:  # what has been found so far is still told
        process.send_signal(signal.SIGINT)
        process.wait(LAST_WORDS_S)
        return replace(command_run, was_stopped=True)
    finally:
        process.stop()

    if command_run.status is None:
        command_run.stuck_cores = stuck.explain(folder)
    if target.reset_command() and (command_run.status is None or command_run.cut_short):
        kind = FaultKind.HANG if command_run.status is None else FaultKind.CRASH
        command_run.recovery = supervisor.recover(Fault(kind, "", Activity("sanitize", Blame.KERNEL)))
    return command_run


def _follow(process: Guarded, folder: Path, seconds_for_a_run: float, command_run: CommandRun) -> None:
    """Fill in `command_run` while the command runs. Time that it spends in the kernel compiler does not count."""
    entries = files.Tail(folder / journal.FILE)
    running: dict[int, tuple[float, Running]] = {}  # by process, with the time by which the run must end
    while True:
        status = process.wait(POLL_S)
        deadline = time.monotonic() + seconds_for_a_run
        for process_id, entry in map(journal.parse, entries.lines()):
            running.pop(process_id, None)
            if isinstance(entry, Running):
                running[process_id] = (deadline, entry)
            else:
                command_run.checked.append(entry)
        if running and any(name.startswith(COMPILERS) for name in process.descendants()):
            running = {process_id: (deadline, entry) for process_id, (_, entry) in running.items()}

        first_deadline, first_run = min(running.values(), key=lambda pair: pair[0], default=(deadline, None))
        has_hung = (folder / TIMED_OUT).exists() or time.monotonic() > first_deadline
        if has_hung or status is not None:
            command_run.status = None if has_hung else status
            command_run.cut_short = first_run
            return


def _environment(target: Target, folder: Path, timeout: float | None) -> dict[str, str]:
    """Return a worker's environment, but with ttnn's warnings left on, and with the sanitizer on Python's path."""
    environment = target.environment(watcher=True)
    for name in QUIET_TTNN.keys() - os.environ.keys():
        environment.pop(name, None)
    if target.has_watcher and WATCHER not in os.environ:
        environment.setdefault("TT_LOGGER_LEVEL", "warn")  # or the watcher would say that it is there every 2 s
        environment |= {f"TT_METAL_WATCHER_DISABLE_{check}": "1" for check in WATCHER_CHECKS}
    environment.pop("PYTEST_CURRENT_TEST", None)  # a test that starts us is none of the command's
    if timeout:
        environment[TTNN_TIMEOUT] = str(timeout)
    tell_us = shlex.join(["touch", str(folder / TIMED_OUT)])
    return environment | {
        ON_TTNN_TIMEOUT: f"{environment.get(ON_TTNN_TIMEOUT, 'true')}; {tell_us}",
        "TT_METAL_LOGS_PATH": str(folder),
        locks.FOLDER_VARIABLE: str(folder),  # we hold the lock for it, so `open_device` must not wait for that
        start.FOLDER_VARIABLE: str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_startup(folder)), os.environ.get("PYTHONPATH")])),
    }


def _startup(folder: Path) -> Path:
    """Make the folder from which any Python finds our `sitecustomize` and our package, and nothing else of ours."""
    startup = folder / start.STARTUP
    startup.mkdir()
    (startup / "sitecustomize.py").write_text(start.SITECUSTOMIZE)
    (startup / files.PACKAGE.name).symlink_to(files.PACKAGE)
    return startup
