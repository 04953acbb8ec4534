"""Shows what kernels print with DPRINT, as they print it."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from flows.common import terminal
from tt_sceneseg.hardware.target import DPRINT_FILE
from tt_sceneseg.system.files import Tail

FOLLOWING_INTERVAL_S = 0.1


@contextmanager
def following(folder: Path, workers: str = "runs/*/worker-*") -> Iterator[None]:
    """Show each line that the workers in this folder print. Files that are there already are left out."""
    pattern = f"{workers}/{DPRINT_FILE}"
    earlier_files = set(folder.glob(pattern))
    tails: dict[Path, Tail] = {}
    block_has_ended = threading.Event()

    def follow() -> None:
        is_last_look = False
        while not is_last_look:
            is_last_look = block_has_ended.wait(FOLLOWING_INTERVAL_S)
            for path in sorted(set(folder.glob(pattern)) - earlier_files):
                tail = tails.setdefault(path, Tail(path))
                for line in tail.lines(ended=is_last_look):
                    terminal.show(line, "cyan")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(follow)
        try:
            yield
        finally:
            block_has_ended.set()
