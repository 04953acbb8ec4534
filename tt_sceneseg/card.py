"""What the driver says about a card, and the lock that keeps two users off it. Nothing here opens a device."""

import fcntl
import getpass
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from tt_sceneseg.errors import InputError

DEVICES = Path("/dev/tenstorrent")
SYS = Path("/sys")
PROC = Path("/proc/driver/tenstorrent")
PCI_VENDOR = "0x1e52"


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except OSError:
        return None


def installed() -> bool:
    """Whether the machine has a card, even one whose driver is gone."""
    vendors = (SYS / "bus" / "pci" / "devices").glob("*/vendor")
    return any(DEVICES.glob("[0-9]*")) or any(_read(vendor) == PCI_VENDOR for vendor in vendors)


def describe(index: int) -> dict[str, str | int | None]:
    folder = SYS / "class" / "tenstorrent" / f"tenstorrent!{index}"
    clock = _read(folder / "tt_aiclk") or ""
    return {
        "board_id": _read(folder / "tt_serial") or f"card{index}",
        "firmware": _read(folder / "tt_fw_bundle_ver"),
        "driver": _read(SYS / "module" / "tenstorrent" / "version"),
        "clock_mhz": int(clock) if clock.isdigit() else None,
    }


def users(index: int) -> list[int]:
    """The processes that have the card open, whether or not they took our lock."""
    return sorted({int(pid) for pid in (_read(PROC / str(index) / "pids") or "").split() if pid.isdigit()})


def lock(backend: str, index: int, purpose: str, say: Callable[[str], None]) -> IO[str]:
    """Wait for the device. It is ours until the file is closed, which the kernel does if we die."""
    folder = Path(os.environ.get("TT_SCENESEG_LOCKS") or ("/run/lock" if os.access("/run/lock", os.W_OK) else "/tmp"))
    path = folder / f"tt-sceneseg-{backend}{index}.lock"
    try:
        try:  # Linux refuses O_CREAT on another user's file in a shared folder, even if it exists
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        except FileNotFoundError:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT)
            os.fchmod(descriptor, 0o666)
    except OSError as error:
        raise InputError(f"cannot open the lock {path}: {error.strerror}; TT_SCENESEG_LOCKS names its folder") from None
    handle, announced = os.fdopen(descriptor, "r+"), None
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        time.sleep(0.2)
        if (holder := _read(path)) and holder != announced:
            say(f"Waiting for {backend} {index}, which is held by {holder}")
            announced = holder
    with suppress(OSError):  # the note is a courtesy, and a full disk must not cost the lock
        os.ftruncate(descriptor, 0)
        os.write(
            descriptor, f"{purpose} (pid {os.getpid()}, {_user()}@{socket.gethostname()})".encode(errors="replace")
        )
    return handle


def say_on_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _user() -> str:
    try:
        return getpass.getuser()
    except KeyError:
        return str(os.getuid())
