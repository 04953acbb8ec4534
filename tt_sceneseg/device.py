"""Choosing a backend, and opening its device."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import IO, Any

from tt_sceneseg import card
from tt_sceneseg.errors import InputError

L1_SMALL_BYTES = 32 << 10
TRACE_BYTES = 256 << 20
_locks: dict[int, IO[str]] = {}


def choose_backend(wanted: str = "auto", index: int = 0) -> str:
    """`auto` is the first that is present. One that is present but unusable is an error, never a reason to go on."""
    simulator = os.environ.get("TT_METAL_SIMULATOR")
    if wanted == "auto":
        wanted = "card" if card.installed() else "sim" if simulator else "cpu"
    if wanted not in ("card", "sim", "cpu"):
        raise InputError(f"the backend must be auto, card, sim or cpu, not {wanted!r}")
    if wanted == "card" and not (card.DEVICES / str(index)).exists():
        raise InputError(f"backend card: {card.DEVICES / str(index)} does not exist; is the tenstorrent driver loaded?")
    if wanted == "sim":
        if not simulator or not Path(simulator).exists():
            raise InputError(f"backend sim: TT_METAL_SIMULATOR must name a simulator, and is {simulator or 'not set'}")
        if not is_wolfpine() and not Path(simulator).with_name("soc_descriptor.yaml").exists():
            raise InputError(f"backend sim: there is no soc_descriptor.yaml beside {simulator}")
    if wanted != "cpu" and not importlib.util.find_spec("ttnn"):
        raise InputError(f"backend {wanted}: ttnn is not installed; `tt-sceneseg doctor` says how to get it")
    if wanted != "cpu" and not sfpi_folder():
        raise InputError(f"backend {wanted}: the SFPI compiler is missing; `tt-sceneseg doctor` says how to get it")
    return wanted


def is_wolfpine() -> bool:
    """ttsim is a shared library, and wolfpine a folder."""
    simulator = os.environ.get("TT_METAL_SIMULATOR")
    return bool(simulator) and Path(simulator or "").is_dir()


def sfpi_folder() -> Path | None:
    spec = importlib.util.find_spec("ttnn")
    places = [Path(spec.origin).parent / "runtime" / "sfpi"] if spec and spec.origin else []
    return next((place for place in [*places, Path("/opt/tenstorrent/sfpi")] if (place / "compiler").is_dir()), None)


def ttnn_defaults(backend: str) -> dict[str, str]:
    """The environment that ttnn needs on this backend. The user's own settings go before these."""
    settings = {"TT_LOGGER_LEVEL": "error", "LOGURU_LEVEL": "ERROR", "TT_METAL_INSPECTOR_RPC": "0"}
    if backend == "sim":
        settings["TT_METAL_DISABLE_SFPLOADMACRO"] = "1"
        # On ttsim the watcher trips on a dispatch core, and on ttnn's own reads from a DRAM bank that it does not know.
        settings |= {"TT_METAL_WATCHER_DISABLE_DISPATCH": "1", "TT_METAL_WATCHER_DISABLE_SANITIZE_NOC": "1"}
    if backend == "sim" and is_wolfpine():
        settings |= {
            "TT_METAL_SLOW_DISPATCH_MODE": "1",
            "TT_SIMULATOR_LOCALHOST": "1",
            "WOLFPINE_PYTHON": sys.executable,
            "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(Path(os.environ["TT_METAL_SIMULATOR"], "cluster_descriptor.yaml")),
        }
    return settings


def open_unlocked(backend: str, index: int) -> Any:
    """For a process whose parent holds the lock."""
    for name, value in ttnn_defaults(backend).items():
        os.environ.setdefault(name, value)
    if backend == "card":
        os.environ["TT_VISIBLE_DEVICES"] = str(index)  # or ttnn takes hold of every card in the machine
    import ttnn

    return ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_BYTES, trace_region_size=TRACE_BYTES)


def open_device(device_id: int = 0) -> Any:
    """Open /dev/tenstorrent/`device_id`, or the simulator if TT_METAL_SIMULATOR is set. Waits while a run has it."""
    backend = choose_backend("sim" if os.environ.get("TT_METAL_SIMULATOR") else "card", device_id)
    if _locks:
        raise RuntimeError("this process already has a device open; close_device() it first")
    lock = card.lock(backend, device_id, Path(sys.argv[0]).name or "python", card.say_on_stderr)
    try:
        device = open_unlocked(backend, device_id)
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
