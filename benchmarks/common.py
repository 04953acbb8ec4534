"""What the benchmarks share: a Prefect server, an open backend, and tables."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for the package `support`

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
    """One Prefect server for the runs inside, which saves each of them starting its own."""
    from flows.server.own_server import NO_TELEMETRY, Server

    before, server = dict(os.environ), Server(record_only=True)
    os.environ.update(NO_TELEMETRY)
    try:
        with server.running():
            server.wait()
            yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def opened(name: str) -> Iterator:
    """The backend, under the same lock as a run."""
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


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(headings: Sequence[str]) -> None:
    print_row(*headings)
    print("|" + "---|" * len(headings))
