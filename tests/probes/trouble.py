"""A probe whose kernels misbehave as their case ids say.

The variable TROUBLE lists the ids. An id is one of ACTS, `wrong`, `shape` or any other word, which behaves. With
`_once` after it, the act is done only the first time; a file in the folder TROUBLE_DIR remembers that.
"""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from tt_sceneseg.probes import Case, variant


def cases(context):
    return [Trouble(name) for name in os.environ["TROUBLE"].split(",")]


def stuck_in_native_code():
    """Start a child in a session of its own, and then lock one mutex twice."""
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], start_new_session=True)
    lock = ctypes.create_string_buffer(64)
    for _ in range(2):  # holds the GIL, and no signal wakes it
        ctypes.PyDLL(None).pthread_mutex_lock(lock)


def leave(words):
    """End as a simulator or the watcher does: with a last line, and no exception."""
    print(words, flush=True)
    os._exit(1)


def trip_the_watcher():
    leave("Watcher detected NOC error and stopped device:")


def kill_the_card():
    Path(os.environ["TROUBLE_DIR"], "dead").touch()
    os.abort()


ACTS = {
    "hang": stuck_in_native_code,
    "stop": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "abort": os.abort,
    "raise": lambda: 1 / 0,
    "limit": lambda: leave("[1234] ERROR: UnsupportedFunctionality: tensix_unpacr: a format"),
    "undefined": lambda: leave("[1234] ERROR: UndefinedBehavior: tensix_pacr: an address"),
    "trip": trip_the_watcher,
    "stocktrip": trip_the_watcher,
    "brick": kill_the_card,
}


class Trouble(Case):
    expensive = True

    def __init__(self, name):
        self.id = name

    def inputs(self, rng):
        return [rng.standard_normal((1, 1, 4, 8))]

    def reference(self, x):
        return 2 * x.astype(np.float64)

    @variant()
    def stock(self, backend):
        if self.id.startswith("stock"):
            self.act()
        return lambda x: x * 2

    @variant()
    def kernel(self, backend):
        act = self.act()
        if act == "wrong":
            return lambda x: x * 3
        if act == "shape":
            return lambda x: x[0]
        return lambda x: x + x

    def act(self):
        """Do what the id says, and give the act's name."""
        act, _, when = self.id.partition("_")
        seen = Path(os.environ["TROUBLE_DIR"], f"{act}-seen")
        if act in ACTS and not (when == "once" and seen.exists()):
            seen.touch()
            ACTS[act]()
        return act
