"""What the benchmarks share: whole runs as subprocesses, and cases measured in this process."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

COMMAND = [sys.executable, "-c", "from flows.cli import app; app()"]
MARK = "TT_SCENESEG_BENCHMARK"
KNOBS = {
    "none": {},
    "`conv_taps`": {"conv_taps": True},
    "`layout`": {"layout": True},
    "`conv_taps` and `layout`": {"conv_taps": True, "layout": True},
    "`phases`, on chip": {"phases": True},
    "`phases`, off chip after each": {"phases": True, "liveness": "off_chip_after_each_phase"},
}


def start_run(*arguments: object, mark: str = "") -> subprocess.Popen:
    """`mark` is inherited by every process of the run, however it detaches itself."""
    return subprocess.Popen(
        [*COMMAND, "run", "--weights", "seeded", *map(str, arguments)],
        env={**os.environ, MARK: mark},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@contextmanager
def shared_server() -> Iterator[None]:
    """One Prefect server for the runs inside, which saves each of them starting its own."""
    from flows.server import NO_TELEMETRY, Server

    before, server = dict(os.environ), Server(record_only=True)
    os.environ.update(NO_TELEMETRY)
    try:
        with server.running():
            server.wait()
            yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def marked(mark: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                found.append(process)
    return found


@contextmanager
def opened(name: str) -> Iterator:
    """The backend, under the same lock as a run."""
    from tt_sceneseg import device

    if name == "cpu":
        from tt_sceneseg.backends.torch_cpu import TorchBackend

        yield TorchBackend()
        return
    handle = device.open_device()
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    try:
        yield TtnnBackend(handle)
    finally:
        device.close_device(handle)


def context(backend: str, seed: int = 0):
    from tt_sceneseg.host.samples import load_samples
    from tt_sceneseg.probes import Context
    from tt_sceneseg.reference.assets import find_weights

    return Context(backend, seed, "bgr", find_weights("seeded").path, load_samples([], "bgr"))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(headings: Sequence[str]) -> None:
    print_row(*headings)
    print("|" + "---|" * len(headings))
