"""Opens and closes a device with ttnn."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tt_sceneseg.hardware import locks
from tt_sceneseg.hardware.target import SIMULATOR, Target, choose_target
from tt_sceneseg.system.errors import InputError

L1_SMALL_BYTES = 32 * 2**10
TRACE_BYTES = 256 * 2**20


@dataclass
class _SharedLock:
    file: IO[str]
    users: int = 0


_held: dict[int, ExitStack] = {}  # what `close_device` gives up, by the id() of the open device
_first_selection: dict[str, str] = {}  # of the first device that this process opened
_cpu_locks: dict[str, _SharedLock] = {}  # by name


def open_unlocked(target: Target) -> Any:
    """Opens the target's device without taking its lock. It is for a process that has the lock, or whose parent has."""
    for name, value in (target.ttnn_defaults() | target.default_grid()).items():
        os.environ.setdefault(name, value)
    target.select(os.environ)
    import ttnn  # It reads the environment as it is imported.

    # The selection leaves ttnn only this device, so that is its number 0.
    return ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_BYTES, trace_region_size=TRACE_BYTES)


def open_device(device_id: int = 0) -> Any:
    """Opens /dev/tenstorrent/`device_id`, or the simulator if TT_METAL_SIMULATOR is set. Waits while a run has it."""
    backend = "sim" if os.environ.get(SIMULATOR) else "card"
    return open_locked(choose_target(backend, device_id))


def open_locked(target: Target) -> Any:
    """Waits for the target's lock, and opens its device. `close_device` gives the lock up."""
    if _held:
        raise RuntimeError("this process already has a device open; close_device() it first")
    _require_first_device(target)
    with ExitStack() as held:
        held.enter_context(_lock(target))
        held.enter_context(selected(target))
        _first_selection.update(target.selection())
        device = open_unlocked(target)
        _held[id(device)] = held.pop_all()
    return device


def close_device(device: Any) -> None:
    """Closes the device, and gives up its lock even if closing fails."""
    import ttnn

    try:
        ttnn.close_device(device)
    finally:
        if held := _held.pop(id(device), None):
            held.close()


@contextmanager
def selected(target: Target) -> Iterator[None]:
    """Selects the target in our own environment for a while. If that stayed, it would pass for the user's choice."""
    names = [*target.selection(), *target.rival_variables]
    users_settings = {name: os.environ[name] for name in names if name in os.environ}
    target.select(os.environ)
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(users_settings)


@contextmanager
def cpu_locked(target: Target) -> Iterator[None]:
    """Holds the lock of a `cpu` target, so that no run times itself meanwhile. One process may do so several times."""
    name = target.lock_name
    if name not in _cpu_locks:
        _cpu_locks[name] = _SharedLock(_lock(target))
    shared = _cpu_locks[name]
    shared.users += 1
    try:
        yield
    finally:
        shared.users -= 1
        if not shared.users:
            _cpu_locks.pop(name).file.close()


def _require_first_device(target: Target) -> None:
    """ttnn reads the selection once. Asked for another device later, it would silently open the first again."""
    if _first_selection and _first_selection != target.selection():
        (first,) = _first_selection.values()
        (wanted,) = target.selection().values()
        raise InputError(f"ttnn keeps {first} until this process ends, so {wanted} needs a process of its own")


def _lock(target: Target) -> IO[str]:
    script_name = Path(sys.argv[0]).name or "python"
    return locks.lock(target.lock_name, script_name, locks.say_on_stderr)
