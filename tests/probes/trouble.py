"""A probe whose kernels misbehave as their case ids say. TROUBLE lists the cases, and TROUBLE_DIR keeps count."""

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
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], start_new_session=True)
    lock = ctypes.create_string_buffer(64)
    for _ in range(2):  # holds the GIL, and no signal wakes it
        ctypes.PyDLL(None).pthread_mutex_lock(lock)


def leave(words):
    print(words, flush=True)
    os._exit(1)


ACTS = {
    "hang": stuck_in_native_code,
    "stop": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "abort": os.abort,
    "raise": lambda: 1 / 0,
    "limit": lambda: leave("[1234] ERROR: UnsupportedFunctionality: tensix_unpacr: a format"),
    "undefined": lambda: leave("[1234] ERROR: UndefinedBehavior: tensix_pacr: an address"),
    **dict.fromkeys(("trip", "stocktrip"), lambda: leave("Watcher detected NOC error and stopped device:")),
    "brick": lambda: (Path(os.environ["TROUBLE_DIR"], "dead").touch(), os.abort()),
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
        return {"wrong": lambda x: x * 3, "shape": lambda x: x[0]}.get(self.act(), lambda x: x + x)

    def act(self):
        act, _, when = self.id.partition("_")
        seen = Path(os.environ["TROUBLE_DIR"], f"{act}-seen")
        if act in ACTS and not (when == "once" and seen.exists()):
            seen.touch()
            ACTS[act]()
        return act
