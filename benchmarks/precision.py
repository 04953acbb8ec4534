"""Gives the errors of each preset against float32, by the emulation of a device's rounding."""

import argparse
from statistics import fmean

import torch
from common import print_heading, print_row

from tt_sceneseg.backends import emulating
from tt_sceneseg.backends.emulated import EmulatedBackend
from tt_sceneseg.host.iou import FOREGROUND, ious
from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.reference.assets import find_weights
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.reference.weights import load_weights
from tt_sceneseg.tt.model import LAST_BLOCK, TtSceneSeg
from tt_sceneseg.tt.precision_plan import FAST

PRESETS = {"`accurate`": "accurate", "`fast`": "fast", "`fast`, if no layer were widened": FAST}
HEADINGS = ["Error at `top`", "Error of the logits", "Pixels that change class", "Loss of the foreground's IoU"]


def float32_outputs(weights, image):
    """Give `top` and the logits, each with a row for each pixel."""
    outputs = SceneSeg(weights).outputs(normalise(image.pixels, image.channel_order).float())
    return [outputs[block][0].flatten(1).T for block in ("top", LAST_BLOCK)]


def figures(model, image, float32):
    """Give one frame's figure for each heading."""
    emulated = [model(image.device_input(), until=block).tensor[0, 0].float() for block in ("top", LAST_BLOCK)]
    errors = [float((ours - wanted).norm() / wanted.norm()) for ours, wanted in zip(emulated, float32, strict=True)]
    classes, wanted_classes = (logits.argmax(1).numpy() for _top, logits in (emulated, float32))
    return [*errors, (classes != wanted_classes).mean(), 1 - ious(classes, wanted_classes)[FOREGROUND]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*")
    parser.add_argument("--weights", default="imagenet")
    parser.add_argument("--plan", action="append", default=[])
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    weights = load_weights(find_weights(arguments.weights).path)
    images = [sample.image for sample in load_samples(arguments.samples, "bgr")]
    references = [float32_outputs(weights, image) for image in images]

    print_heading(["The mean over the frames, and the worst", *HEADINGS])
    for label, preset in (PRESETS | {f"`{plan}`": plan for plan in arguments.plan}).items():
        with emulating(EmulatedBackend()):
            model = TtSceneSeg(weights, preset=preset)
            by_frame = [figures(model, image, float32) for image, float32 in zip(images, references, strict=True)]
        print_row(label, *(f"{fmean(values):.1%}, {max(values):.1%}" for values in zip(*by_frame, strict=True)))


if __name__ == "__main__":
    main()
