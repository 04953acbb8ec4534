"""Times the whole path of a frame by the host's clock: shrinking, uploading, replaying, downloading and enlarging."""

import weakref
from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Verdicts
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.probes import Case, Context, Input, Trial, variant
from tt_sceneseg.probes.network import FAST_CHANGED
from tt_sceneseg.reference.config import CLASSES, INPUT_HW
from tt_sceneseg.reference.network import classes_in_float32
from tt_sceneseg.runtime.frame_trace import FrameTrace
from tt_sceneseg.runtime.streaming import Streamer
from tt_sceneseg.tt.model import TtSceneSeg

CAMERA_SIZE = (1920, 1080)  # as OpenCV takes sizes: the width first
NETWORK_SIZE = INPUT_HW[::-1]
IN_THE_HOSTS_TIME = {"cpu": True, "card": True, "sim": False}  # a simulator's times are in its own clocks


def cases(context: Context) -> Iterator[Case]:
    yield WithoutNetwork()
    if context.backend == "card":  # elsewhere the network's time would hide all the rest
        context.ask_for_weights()
        yield WithNetwork(context)


class WithoutNetwork(Case):
    """The path with a mere copy in the network's place, so that a slower step of the host stands out."""

    id = "without_network_1080p"
    smallest = True
    on_host = True
    timed = IN_THE_HOSTS_TIME

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        width, height = CAMERA_SIZE
        return [Input(rng.integers(0, 256, (height, width, 3), np.uint8), "uint8", "row_major")]

    def reference(self, frame: np.ndarray) -> np.ndarray:
        pixels = cv2.resize(frame.astype(np.uint8), NETWORK_SIZE, interpolation=cv2.INTER_LINEAR)
        return cv2.resize(self.classes_of(pixels), CAMERA_SIZE, interpolation=cv2.INTER_NEAREST)

    def classes_of(self, pixels: np.ndarray) -> np.ndarray:
        return row_pages(pixels)[0, 0, :, : INPUT_HW[1]]

    @variant(max_abs_err=0)
    def kernel(self, backend: Backend) -> Callable:
        return whole_path(backend, mere_copy)


class WithNetwork(WithoutNetwork):
    """The path with `fast`, on the first sample."""

    id = "1080p"
    smallest = False

    def __init__(self, context: Context) -> None:
        self.context = context

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        image = self.context.samples[0].image
        in_bgr = image.pixels[..., ::-1] if image.channel_order == "rgb" else image.pixels
        return [Input(cv2.resize(in_bgr, CAMERA_SIZE), "uint8", "row_major")]

    def classes_of(self, pixels: np.ndarray) -> np.ndarray:
        return classes_in_float32(self.context.weights, pixels, "bgr")

    @variant(max_abs_err=len(CLASSES) - 1)  # any class is as far from the right one as any other; see `checks`
    def kernel(self, backend: Backend) -> Callable:
        return whole_path(backend, TtSceneSeg(self.context.weights, preset="fast").classes)

    def checks(self, trial: Trial) -> Verdicts:
        changed = (trial.output != trial.reference).mean()
        problem = f"{changed:.3%} of the pixels changed class, and the limit is {FAST_CHANGED:.2%}"
        yield "mask", problem if changed > FAST_CHANGED else None


def mere_copy(frame: Tensor) -> Tensor:
    """Give the first third of each row of a frame, which has the size and the type of a class map."""
    return backend_of(frame).slice(frame, (0, 0, 0, 0), (1, 1, *INPUT_HW), (1, 1, 1, 1))


def whole_path(backend: Backend, network: Callable[[Tensor], Tensor]) -> Callable[[torch.Tensor], torch.Tensor]:
    """Give the function that takes a frame through the same parts as `Segmenter` does."""
    trace = FrameTrace(backend, network)
    streamer = Streamer(trace.start, "bgr")

    def call(frame: torch.Tensor) -> torch.Tensor:
        (classes,) = streamer.class_maps([frame.numpy()])
        return torch.from_numpy(classes)

    weakref.finalize(call, trace.close)
    return call
