"""The device's part of a frame: upload it, replay one trace, and download its class map."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.reference.config import INPUT_HW

Pending = Callable[[], np.ndarray]  # waits for a frame that has been started, and returns its result


class FrameTrace:
    """A network that has been recorded once, and is replayed for each frame.

    A replay writes wherever the recording did, so nothing else may be put on the device until `close`.
    """

    def __init__(self, backend: Backend, network: Callable[[Tensor], Tensor], hw: tuple[int, int] = INPUT_HW) -> None:
        self._backend = backend
        self._network = network  # it owns the weights that the trace reads
        self._frame = backend.upload(row_pages(np.zeros((*hw, 3), np.uint8)), "uint8", "row_major")
        network(self._frame)  # so that the recording neither compiles a kernel nor prepares a weight
        self._trace = backend.trace(lambda: network(self._frame), calls=1)
        self._latest: Pending | None = None

    def start(self, pixels: np.ndarray) -> Pending:
        """Set the device to work on a frame of the network's size, and return without waiting for it."""
        self._fetch_latest()
        self._backend.overwrite(self._frame, row_pages(pixels))
        wait = self._trace.start()

        @cache
        def result() -> np.ndarray:
            wait()
            (output,) = self._trace.outputs
            return self._backend.download(output)[0, 0]

        self._latest = result
        return result

    def close(self) -> None:
        """Let the latest frame end, and free the recording."""
        try:
            self._fetch_latest()
        finally:
            self._trace.release()
            # A stream that is left unfinished still refers to us, and no tensor may outlive its device.
            del self._trace, self._frame, self._network

    def _fetch_latest(self) -> None:
        """Bring the latest result to the host, before the next replay overwrites it."""
        latest = self._latest
        self._latest = None
        if latest:
            latest()
