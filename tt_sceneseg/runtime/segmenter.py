"""How a program uses the model."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.hardware import device as devices
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.reference.assets import NOTICES, find_weights
from tt_sceneseg.reference.config import require_channel_order
from tt_sceneseg.reference.weights import load_weights
from tt_sceneseg.runtime.frame_trace import FrameTrace, Pending
from tt_sceneseg.runtime.streaming import Streamer
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import load_preset


class Segmenter:
    """Gives each pixel of a frame its class: 0 for background, 1 for foreground and 2 for road.

    The arguments are those of `tt-sceneseg segment`. Entering the `with` block waits for the device's lock, opens the
    device and records the network. Leaving it frees all three. Use it from one thread.
    """

    def __init__(
        self,
        weights: str | Path = "auto",
        preset: str | Path = "fast",
        backend: str = "auto",
        device: int = 0,
        channel_order: str = "bgr",
    ) -> None:
        require_channel_order(channel_order)
        self._preset = load_preset(preset)
        self._target = choose_target(backend, device)
        if not self._target.has_traces:
            raise InputError("Segmenter needs cpu, a card, or ttsim in fast dispatch")
        found = find_weights(os.fspath(weights))
        if found.source in NOTICES:
            warnings.warn(NOTICES[found.source], stacklevel=2)
        self._weights = load_weights(found.path)
        self._channel_order = channel_order
        self._streamer = Streamer(self._start, channel_order)
        self._trace: FrameTrace | None = None
        self._held = ExitStack()

    def __enter__(self) -> "Segmenter":
        if self._trace:
            raise RuntimeError("this Segmenter is open already")
        with ExitStack() as held:
            backend = self._open_backend(held)
            model = TtSceneSeg(self._weights, self._channel_order, preset=self._preset)
            held.callback(model.release)
            self._trace = FrameTrace(backend, model.classes)
            held.callback(self._release_trace)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Return the uint8 class map of a BGR frame of any size, at that size."""
        (classes,) = self.stream([frame])
        return classes

    def stream(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the class map of each frame, in order. The next frame is read while the device works."""
        return self._streamer.class_maps(frames)

    def _open_backend(self, held: ExitStack) -> Backend:
        if not self._target.on_device:
            held.enter_context(devices.cpu_locked(self._target))
            return TorchBackend()
        handle = devices.open_locked(self._target)
        held.callback(devices.close_device, handle)
        from tt_sceneseg.backends.ttnn_device import TtnnBackend  # ttnn is optional

        return TtnnBackend(handle)

    def _start(self, pixels: np.ndarray) -> Pending:
        if not self._trace:
            raise RuntimeError("a Segmenter works only inside its `with` block")
        return self._trace.start(pixels)

    def _release_trace(self) -> None:
        trace = self._trace
        self._trace = None
        assert trace
        trace.close()
