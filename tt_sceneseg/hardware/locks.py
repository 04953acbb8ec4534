"""The lock that keeps two users off one device."""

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

from tt_sceneseg.hardware import card
from tt_sceneseg.system.errors import InputError


def lock(name: str, purpose: str, say: Callable[[str], None], tick: Callable[[], None] = lambda: None) -> IO[str]:
    """Wait for the device. It is ours until the file is closed, which the kernel does if we die."""
    folder = Path(os.environ.get("TT_SCENESEG_LOCKS") or ("/run/lock" if os.access("/run/lock", os.W_OK) else "/tmp"))
    path = folder / f"tt-sceneseg-{name}.lock"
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
        tick()
        if (holder := card.read(path)) and holder != announced:
            say(f"Waiting for {name}, which is held by {holder}")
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
