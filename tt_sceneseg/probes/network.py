"""The whole network on stock ops, with the fused kernels, and as `fast`: do they change the segmentation?"""

from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.contract.promise import Number, value_on
from tt_sceneseg.host.postprocess import overlay, postprocess
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.host.samples import Sample
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.activations import reference_rows
from tt_sceneseg.probes.blocks import REDUCED_FRAME
from tt_sceneseg.probes.emulation import Emulated
from tt_sceneseg.reference.config import BLOCKS, CLASSES, ENCODER, INPUT_HW, Block
from tt_sceneseg.runtime.profile import of_frame
from tt_sceneseg.tt.class_map.kernel import ClassMapKernel
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.worker.session import Session

LIMIT = {"cpu": 1e-3, "device": 0.1}
MAX_CHANGED = {"cpu": 0.001, "device": 0.05}  # share of the pixels
FAST_LIMIT, FAST_CHANGED = 0.2, 0.05
YELLOW = np.array([0, 255, 255], np.uint8)


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield from sized(context, BothPresets, BothPresetsWhole)
    yield Classes(REDUCED_FRAME if context.simulated else INPUT_HW)


def profile(session: Session) -> list[dict[str, Any]]:
    """A night that runs this whole probe on a device also profiles the `fast` frame."""
    return of_frame(session, "fast")


def sized(context: Context, front: type["Front"], whole: type["Whole"]) -> Iterator["Front"]:
    yield front(context, context.samples[0], "front", BLOCKS[:2])
    if context.simulated:  # a whole frame would take hours
        yield front(context, context.samples[0], "encoder", ENCODER)
    else:
        yield from (whole(context, sample) for sample in context.samples)


class Front(Case):
    """The first blocks, end to end, on a shrunken frame."""

    expensive = True

    def __init__(self, context: Context, sample: Sample, name: str, blocks: tuple[Block, ...]) -> None:
        self.context, self.sample, self.blocks, self.hw = context, sample, blocks, REDUCED_FRAME
        self.image, self.id, self.smallest = (
            sample.image,
            f"{name}_{self.hw[0]}x{self.hw[1]}_{sample.name}",
            name == "front",
        )

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [
            Input(
                row_pages(cv2.resize(self.image.pixels, self.hw[::-1], interpolation=cv2.INTER_AREA)),
                "uint8",
                "row_major",
            )
        ]

    def reference(self, frame: np.ndarray) -> np.ndarray:
        return reference_rows(self.context, frame, self.context.order, self.blocks)

    @variant(max_rel_err=LIMIT)
    def stock(self, backend: Backend) -> Callable:
        return self.model(stem_kernel=False, se_kernel=False)

    @variant(max_rel_err=LIMIT, faster=True)
    def kernel(self, backend: Backend) -> Callable:
        return self.model()

    def model(self, **knobs: Any) -> Callable:
        model = TtSceneSeg(self.context.weights, self.context.order, input_hw=self.hw, **knobs)
        return lambda frame: model(frame, until=self.blocks[-1].name).tensor

    def checks(self, trial: Trial) -> Verdicts:
        if trial.target.on_device and trial.target.has_traces:  # an expensive case gets no trace check otherwise
            yield "trace", trial.trace_problem(calls=1)


class Whole(Front):
    output_hw = INPUT_HW
    shown_as = "mask"
    max_changed: Number = MAX_CHANGED

    def __init__(self, context: Context, sample: Sample) -> None:
        super().__init__(context, sample, "whole", BLOCKS)
        self.hw, self.id = INPUT_HW, f"320x640_{sample.name}"

    @variant(max_rel_err=LIMIT)  # the decoder takes nearly all the time, so the saving may be less than its noise
    def kernel(self, backend: Backend) -> Callable:
        return super().kernel(backend)

    def mask(self, logits: np.ndarray) -> np.ndarray:
        return postprocess(logits.reshape(*INPUT_HW, -1), self.image.frame_hw).classes

    def changed(self, logits: np.ndarray, reference: np.ndarray) -> float:
        return float((self.mask(logits) != self.mask(reference)).mean())

    def changed_limit(self, trial: Trial) -> float:
        return value_on(trial.target, self.max_changed, 0.0)

    def columns(self, trial: Trial) -> dict[str, Any]:
        ours, theirs = self.mask(trial.output), self.mask(trial.reference)
        columns = super().columns(trial) | {"changed_pixel_share": self.changed(trial.output, trial.reference)}
        for index, name in enumerate(CLASSES):
            if union := ((ours == index) | (theirs == index)).sum():
                columns[f"iou_{name}"] = float(((ours == index) & (theirs == index)).sum() / union)
        return columns

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        share, limit = self.changed(trial.output, trial.reference), self.changed_limit(trial)
        problem = f"{share:.3%} of the pixels changed class, and the limit is {limit:.2%}"
        yield "mask", problem if share > limit else None

    def picture(self, trial: Trial) -> np.ndarray:
        """The frame, our mask over it, and the changed pixels, widened so that a single one shows."""
        frame = self.image.pixels[..., :: 1 if self.image.channel_order == "bgr" else -1]
        ours, theirs = (each.reshape(*INPUT_HW, -1).argmax(-1) for each in (trial.output, trial.reference))
        changed = cv2.dilate((ours != theirs).astype(np.uint8), np.ones((5, 5), np.uint8))[..., None]
        return np.hstack([frame, overlay(frame, ours), np.where(changed, YELLOW, frame // 4)])


class BothPresets(Emulated, Front):
    times_predicted = 2  # errors of early layers are few draws, and all that follows carries them

    @variant(max_rel_err=FAST_LIMIT, faster=True)
    def fast(self, backend: Backend) -> Callable:
        return self.model(preset="fast")


class BothPresetsWhole(BothPresets, Whole):
    def changed_limit(self, trial: Trial) -> float:
        limit = FAST_CHANGED if trial.variant == "fast" else super().changed_limit(trial)
        if not trial.target.on_device:
            return limit
        predicted = self.changed(self.emulated(trial), trial.reference)
        return min(limit, self.times_predicted * predicted + MAX_CHANGED["cpu"])

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if trial.variant == "fast":
            classes = trial.backend.download(ClassMapKernel(self.hw)(trial.call(*trial.tensors)))
            wrong = int((classes.ravel() != trial.output.argmax(-1).ravel()).sum())
            yield "class_map", f"{wrong} pixels do not have the class of their largest logit" if wrong else None


class Classes(Case):
    """The class map alone, with every check. The logits are coarse, so that many are tied."""

    def __init__(self, hw: tuple[int, int]) -> None:
        self.hw, self.id = hw, f"classes_{hw[0]}x{hw[1]}"

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        logits = np.round(4 * rng.standard_normal((1, 1, self.hw[0] * self.hw[1], len(CLASSES)))) / 4
        return [Input(logits, "bfloat16")]

    def reference(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(-1).reshape(1, 1, *self.hw)

    @variant(max_abs_err=0, programs=1)
    def kernel(self, backend: Backend) -> Callable:
        return ClassMapKernel(self.hw)
