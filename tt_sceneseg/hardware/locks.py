"""Keeps two users off one device, with a lock on a file."""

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

FOLDER_VARIABLE = "TT_SCENESEG_LOCKS"
SYSTEM_FOLDER = Path("/run/lock")
OPEN_TO_EVERY_USER = 0o666
RETRY_INTERVAL_S = 0.2


def lock(name: str, purpose: str, say: Callable[[str], None], tick: Callable[[], None] = lambda: None) -> IO[str]:
    """Waits for the device's lock, and returns its file.

    The device is ours until that file is closed, which the kernel does if we die. While we wait, `say` is told who has
    the device and `tick` is called again and again. Whoever waits for us is told our `purpose`.
    """
    path = _folder() / f"tt-sceneseg-{name}.lock"
    try:
        descriptor = _open_or_create(path)
    except OSError as error:
        raise InputError(f"cannot open the lock {path}: {error.strerror}; {FOLDER_VARIABLE} names its folder") from None
    lock_file = os.fdopen(descriptor, "r+")

    announced_holder = None
    while not _try_to_lock(lock_file):
        with suppress(OSError):
            os.utime(descriptor)  # for `last_wanted`
        time.sleep(RETRY_INTERVAL_S)
        tick()
        holder = card.read(path)
        if holder and holder != announced_holder:
            say(f"Waiting for {name}, which is held by {holder}")
            announced_holder = holder
    _leave_note(descriptor, purpose)
    return lock_file


def last_wanted(lock_file: IO[str]) -> int:
    """Returns a number that changes for as long as somebody waits for this lock, since they keep touching its file."""
    return os.fstat(lock_file.fileno()).st_mtime_ns


def say_on_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _folder() -> Path:
    """Returns the folder of the locks, which must be the same for every user of the machine."""
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return Path(chosen)
    if os.access(SYSTEM_FOLDER, os.W_OK):
        return SYSTEM_FOLDER
    return Path("/tmp")


def _open_or_create(path: Path) -> int:
    """Returns a descriptor of the lock's file.

    It first tries without O_CREAT, which Linux refuses on another user's file in a common folder even if it exists.
    """
    flags = os.O_RDWR | os.O_NOFOLLOW
    with suppress(FileNotFoundError):
        return os.open(path, flags)
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, flags | os.O_CREAT)
    os.fchmod(descriptor, OPEN_TO_EVERY_USER)
    return descriptor


def _try_to_lock(lock_file: IO[str]) -> bool:
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _leave_note(descriptor: int, purpose: str) -> None:
    """Writes into the lock's file who has it. The note is a courtesy, so a full disk does not cost the lock."""
    with suppress(OSError):
        os.ftruncate(descriptor, 0)
        note = f"{purpose} (pid {os.getpid()}, {_user()}@{socket.gethostname()})"
        os.write(descriptor, note.encode(errors="replace"))


def _user() -> str:
    """Returns our user's name, or its number where it has no name, as in some containers."""
    try:
        return getpass.getuser()
    except KeyError:
        return str(os.getuid())
