"""Checks that the whole network keeps its segmentation: on stock ops, with the fused kernels, and as `fast`."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeVar

import cv2
import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.contract.promise import Number, value_on
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.host.postprocess import overlay, postprocess
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.host.samples import Sample
from tt_sceneseg.probes import Case, Context, Input, Size, variant
from tt_sceneseg.probes.activations import reference_rows
from tt_sceneseg.probes.blocks import REDUCED_FRAME
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE, Emulated
from tt_sceneseg.reference.config import BLOCKS, CLASSES, ENCODER, INPUT_HW, Block
from tt_sceneseg.runtime.frame_trace import FrameTrace
from tt_sceneseg.runtime.profile import of_frame
from tt_sceneseg.tt.class_map.kernel import ClassMapKernel
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.planes.kernel import as_tiles
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.worker.session import Session

# Limits of the error, as fractions of the output's range.
LIMIT = {"cpu": 1e-3, "device": 0.1}
FAST_LIMIT = 0.2

# Limits of the fraction of the pixels that change class.
MAX_CHANGED = {"cpu": 0.001, "device": 0.05}
FAST_CHANGED = 0.05
CHANGED_BEYOND_PREDICTION = 0.001  # allowed on top of the multiple of what the emulation changes

FRONT = BLOCKS[:2]  # the stem and the first encoder block
LAST_LAYER = "decoder4.conv2"
MOST_DRAWN_PIXELS = 2**13  # so that a simulator is done with them in seconds

# How the picture shows a changed pixel.
YELLOW = np.array([0, 255, 255], np.uint8)
MARK = np.ones((5, 5), np.uint8)  # a single pixel would be too small to see
DIMMING = 4  # the frame behind the marks is this many times darker

FrontCase = TypeVar("FrontCase", bound="Front")
WholeCase = TypeVar("WholeCase", bound="Whole")


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield from sized(context, BothPresets, BothPresetsWhole)
    yield Classes(REDUCED_FRAME if context.simulated else INPUT_HW)
    if context.simulated:
        yield WholeFrame(context, context.samples[0])


def scan(context: Context, size: Size) -> Case:
    """Draw a frame for the class map's kernel. Each core has two processors, which each take rows."""
    height = size("height", 1, 280)
    width = size("width", 1, min(1100, MOST_DRAWN_PIXELS // height))
    return Classes((height, width))


def profile(session: Session) -> list[dict[str, Any]]:
    """Profile the `fast` frame. On a device this is the case `profile`, whose row has the totals."""
    return of_frame(session, "fast")


def sized(context: Context, front: type[FrontCase], whole: type[WholeCase]) -> Iterator[FrontCase | WholeCase]:
    """Give as much of the network as this backend can run, as cases of these two classes."""
    first_sample = context.samples[0]
    yield front(context, first_sample, "front", FRONT)
    if context.simulated:  # a whole frame would take hours
        yield front(context, first_sample, "encoder", ENCODER)
        return
    for sample in context.samples:
        yield whole(context, sample)


class Front(Case):
    """The first blocks, end to end, on a shrunken frame."""

    expensive = True

    def __init__(self, context: Context, sample: Sample, name: str, blocks: tuple[Block, ...]) -> None:
        self.context = context
        self.sample = sample
        self.image = sample.image
        self.blocks = blocks
        self.hw = REDUCED_FRAME
        self.id = f"{name}_{self.hw[0]}x{self.hw[1]}_{sample.name}"
        self.smallest = name == "front"

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        height, width = self.hw
        pixels = cv2.resize(self.image.pixels, (width, height), interpolation=cv2.INTER_AREA)
        return [Input(row_pages(pixels), "uint8", "row_major")]

    def reference(self, frame: np.ndarray) -> np.ndarray:
        return reference_rows(self.context, frame, self.context.order, self.blocks)

    @variant(max_rel_err=LIMIT)
    def stock(self, backend: Backend) -> Callable:
        return self.model(stem_kernel=False, se_kernel=False)

    @variant(max_rel_err=LIMIT, faster=True)
    def kernel(self, backend: Backend) -> Callable:
        return self.model()

    def model(self, **knobs: Any) -> Callable:
        """Build the model with these arguments, and give a function that runs it up to this case's last block."""
        model = TtSceneSeg(self.context.weights, self.context.order, input_hw=self.hw, **knobs)
        return lambda frame: model(frame, until=self.blocks[-1].name).tensor

    def checks(self, trial: Trial) -> Verdicts:
        """Check on a device that the blocks can be one trace. An expensive case does not get that check otherwise."""
        if trial.target.on_device and trial.target.has_traces and not self.takes_hours:
            yield "trace", trial.trace_problem(calls=1)


class Whole(Front):
    """The whole network on one sample at full size. Its mask is held to the reference's too."""

    shown_as = "mask"
    output_hw = INPUT_HW
    max_changed: Number = MAX_CHANGED

    def __init__(self, context: Context, sample: Sample) -> None:
        super().__init__(context, sample, "whole", BLOCKS)
        self.hw = INPUT_HW
        self.id = f"{self.hw[0]}x{self.hw[1]}_{sample.name}"

    # The decoder takes nearly all of the time, so the kernels' saving may be less than its noise.
    @variant(max_rel_err=LIMIT)
    def kernel(self, backend: Backend) -> Callable:
        return super().kernel(backend)

    def mask(self, logits: np.ndarray) -> np.ndarray:
        """Give the class of each pixel, at the size of the sample."""
        return postprocess(logits.reshape(*INPUT_HW, -1), self.image.frame_hw).classes

    def changed(self, logits: np.ndarray, reference: np.ndarray) -> float:
        """Give the fraction of the pixels whose class is not the reference's."""
        return float((self.mask(logits) != self.mask(reference)).mean())

    def changed_limit(self, trial: Trial) -> float:
        """Give the fraction of the pixels that this variant may change."""
        return value_on(trial.target, self.max_changed, 0.0)

    def columns(self, trial: Trial) -> dict[str, Any]:
        """Add the changed pixels, and each class's intersection over union with the reference's mask."""
        mask = self.mask(trial.output)
        reference_mask = self.mask(trial.reference)
        columns = super().columns(trial) | {"changed_pixel_share": float((mask != reference_mask).mean())}
        for index, name in enumerate(CLASSES):
            in_output = mask == index
            in_reference = reference_mask == index
            union = (in_output | in_reference).sum()
            if union:
                columns[f"iou_{name}"] = float((in_output & in_reference).sum() / union)
        return columns

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        changed = self.changed(trial.output, trial.reference)
        limit = self.changed_limit(trial)
        problem = f"{changed:.3%} of the pixels changed class, and the limit is {limit:.2%}"
        yield "mask", problem if changed > limit else None

    def picture(self, trial: Trial) -> np.ndarray:
        """Draw three panels: the frame, the variant's mask over it, and the pixels that changed class."""
        frame = self.image.pixels
        if self.image.channel_order == "rgb":
            frame = frame[..., ::-1]
        classes = trial.output.reshape(*INPUT_HW, -1).argmax(-1)
        reference_classes = trial.reference.reshape(*INPUT_HW, -1).argmax(-1)
        marks = cv2.dilate((classes != reference_classes).astype(np.uint8), MARK)
        marked = np.where(marks[..., None], YELLOW, frame // DIMMING)
        return np.hstack([frame, overlay(frame, classes), marked])


class BothPresets(Emulated, Front):
    """The first blocks as `accurate`, with and without our kernels, and as `fast`."""

    timed = ONLY_ON_A_DEVICE
    times_predicted = 2  # the errors of early layers are few draws, and all that follows carries them

    @variant(max_rel_err=FAST_LIMIT, faster=True)
    def fast(self, backend: Backend) -> Callable:
        return self.model(preset="fast")


class BothPresetsWhole(BothPresets, Whole):
    """The whole network in those three forms."""

    def changed_limit(self, trial: Trial) -> float:
        """On a device, also hold the changed pixels to those that the emulation changes."""
        limit = FAST_CHANGED if trial.variant == "fast" else super().changed_limit(trial)
        if not trial.target.on_device:
            return limit
        predicted = self.changed(self.emulated(trial), trial.reference)
        return min(limit, self.times_predicted * predicted + CHANGED_BEYOND_PREDICTION)

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if trial.variant == "fast":
            yield "class_map", self._class_map_problem(trial)

    def _class_map_problem(self, trial: Trial) -> str | None:
        """Check that the class map's kernel picks each pixel's largest logit."""
        if trial.target.on_device:
            logits = trial.call(*trial.tensors)  # in the very layout and place in which the model leaves them
        else:
            logits = trial.backend.upload(trial.output, FAST[LAST_LAYER].activations)
        return _wrong_classes(trial.backend.download(ClassMapKernel(self.hw)(logits)), trial.output)


class WholeFrame(BothPresetsWhole):
    """The full-size frame of `fast` on a simulator, through the trace of `Segmenter` to its class map."""

    takes_hours = True
    stock = kernel = None  # type: ignore[assignment]

    def __init__(self, context: Context, sample: Sample) -> None:
        super().__init__(context, sample)
        self.id = "whole_frame"

    @variant(max_rel_err=FAST_LIMIT, timed=False)
    def fast(self, backend: Backend) -> Callable:
        if not backend.on_device:  # this is its emulation
            return self.model(preset="fast")
        model = _Reporting(self.context.weights, self.context.order, preset="fast")
        model.report = self.context.report

        def logits_of(frame: Tensor) -> Tensor:
            pixels = backend.download(frame).astype(np.uint8).reshape(*INPUT_HW, -1)
            with closing(FrameTrace(backend, model.classes)) as trace:
                self.context.report("Replaying the trace on the frame. That takes about as long again, in silence.")
                self._classes = trace.start(pixels)()
            return model.logits

        return logits_of

    def _class_map_problem(self, trial: Trial) -> str | None:
        return _wrong_classes(self._classes, trial.output)


class _Reporting(TtSceneSeg):
    """A model on a device that tells of each block of its warm-up, and keeps the logits behind its class map."""

    report: Callable[[str], None]
    logits: Tensor = None

    def run_block(self, block: Block, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        import ttnn

        started = time.monotonic()
        y = super().run_block(block, x, skip)
        is_being_recorded = self.logits is not None
        if is_being_recorded:
            return y
        ttnn.synchronize_device(y.tensor.device())
        minutes = (time.monotonic() - started) / 60
        self.report(f"Warmed up {block.name}, block {BLOCKS.index(block) + 1} of {len(BLOCKS)}, in {minutes:.1f} min.")
        return y

    def class_map(self, logits: FeatureMap) -> Tensor:
        self.logits = as_tiles(logits, "dram").tensor
        return super().class_map(logits)


def _wrong_classes(classes: np.ndarray, logits: np.ndarray) -> str | None:
    wrong = int((classes.ravel() != logits.argmax(-1).ravel()).sum())
    return f"{wrong} pixels do not have the class of their largest logit" if wrong else None


class Classes(Case):
    """The class map's kernel alone, with every check."""

    LEVELS_PER_UNIT = 4  # the logits are this coarse, so that many are tied

    def __init__(self, hw: tuple[int, int]) -> None:
        self.hw = hw
        self.id = f"classes_{hw[0]}x{hw[1]}"

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        logits = rng.standard_normal((1, 1, self.hw[0] * self.hw[1], len(CLASSES)))
        coarse = np.round(self.LEVELS_PER_UNIT * logits) / self.LEVELS_PER_UNIT
        return [Input(coarse, "bfloat16")]

    def reference(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(-1).reshape(1, 1, *self.hw)

    @variant(max_abs_err=0, programs=1)
    def kernel(self, backend: Backend) -> Callable:
        return ClassMapKernel(self.hw)
