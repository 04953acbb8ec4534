"""Gives the benchmarks what they have in common: a Prefect server, an open backend, and Markdown tables."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for the package `support`

# The arguments of TtSceneSeg that turn on the graph rewrites, by their labels in a table.
KNOBS = {
    "none": {},
    "`conv_taps`": {"conv_taps": True},
    "`layout`": {"layout": True},
    "`conv_taps` and `layout`": {"conv_taps": True, "layout": True},
    "`phases`, on chip": {"phases": True},
    "`phases`, off chip after each": {"phases": True, "liveness": "off_chip_after_each_phase"},
}


@contextmanager
def shared_server() -> Iterator[None]:
    """Run one Prefect server for all the runs inside, which saves each of them starting its own."""
    from flows.server.own_server import NO_TELEMETRY, Server

    environment_before = dict(os.environ)
    server = Server(record_only=True)
    os.environ.update(NO_TELEMETRY)
    try:
        with server.running():
            server.wait()
            yield
    finally:
        os.environ.clear()
        os.environ.update(environment_before)


@contextmanager
def opened(name: str) -> Iterator:
    """Open the backend of this name, under the same lock as a run."""
    from tt_sceneseg.hardware import device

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


def use_grid(width: int, height: int) -> None:
    """Make the next device that is opened use only this many of its cores."""
    from tt_sceneseg.hardware.target.with_ttnn import GRID

    os.environ[GRID] = f"{width - 1},{height - 1}"


def l1_bytes(backend) -> int:
    """Give the L1 that one core has for tensors and circular buffers."""
    import ttnn

    return ttnn.get_memory_view(backend.device, ttnn.BufferType.L1).total_bytes_per_bank


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(headings: Sequence[str]) -> None:
    print_row(*headings)
    print("|" + "---|" * len(headings))
