"""Opening a device with ttnn."""

import os
import sys
from pathlib import Path
from typing import IO, Any

from tt_sceneseg.hardware import locks
from tt_sceneseg.hardware.target import SIMULATOR, Target, choose_target

L1_SMALL_BYTES = 32 << 10
TRACE_BYTES = 256 << 20
_locks: dict[int, IO[str]] = {}


def open_unlocked(target: Target) -> Any:
    """For a process that holds the lock, or whose parent does."""
    os.environ.update(target.ttnn_defaults() | dict(os.environ) | target.selection())
    import ttnn

    return ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_BYTES, trace_region_size=TRACE_BYTES)


def open_device(device_id: int = 0) -> Any:
    """Open /dev/tenstorrent/`device_id`, or the simulator if TT_METAL_SIMULATOR is set. Waits while a run has it."""
    target = choose_target("sim" if os.environ.get(SIMULATOR) else "card", device_id)
    if _locks:
        raise RuntimeError("this process already has a device open; close_device() it first")
    lock = locks.lock(target.lock_name, Path(sys.argv[0]).name or "python", locks.say_on_stderr)
    try:
        device = open_unlocked(target)
    except BaseException:
        lock.close()
        raise
    _locks[id(device)] = lock
    return device


def close_device(device: Any) -> None:
    import ttnn

    try:
        ttnn.close_device(device)
    finally:
        if lock := _locks.pop(id(device), None):
            lock.close()
