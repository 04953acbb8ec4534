"""Gives the fraction of the pixels that change class against float32, by the emulation of a device's rounding."""

import argparse

import torch
from common import print_heading, print_row

from tt_sceneseg.backends import emulating
from tt_sceneseg.backends.emulated import EmulatedBackend
from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.reference.assets import find_weights
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.reference.weights import load_weights
from tt_sceneseg.tt.model import TtSceneSeg


class Cutting(EmulatedBackend):
    """Leaves the weights unrounded, so that the matrix unit cuts them."""

    def weights(self, weights, dtype, fidelity):
        return weights


def float32_logits(weights, images):
    """Run the reference, and give a row of logits for each pixel of all the images."""
    rows = []
    for image in images:
        logits = SceneSeg(weights)(normalise(image.pixels, "bgr").float())
        rows.append(logits[0].flatten(1).T)
    return torch.cat(rows)


def emulated_logits(weights, images, preset, host):
    """Run the model with the rounding of `host`, and give a row of logits for each pixel of all the images."""
    with emulating(host):
        model = TtSceneSeg(weights, preset=preset)
        return torch.cat([model(image.device_input()).tensor[0, 0].float() for image in images])


def print_errors(label, logits, reference):
    changed = (logits.argmax(1) != reference.argmax(1)).float().mean()
    error = logits - reference
    rms_error = error.norm() / reference.norm()
    largest_error = error.abs().max() / reference.abs().max()
    print_row(label, f"{changed:.2%}", f"{rms_error:.2%}", f"{largest_error:.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*")
    parser.add_argument("--weights", default="seeded")
    parser.add_argument("--plan", action="append", default=[])
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    weights = load_weights(find_weights(arguments.weights).path)
    images = [sample.image for sample in load_samples(arguments.samples, "bgr")]
    reference = float32_logits(weights, images)

    print_heading(["preset", "changed pixels", "RMS error, of the logits' RMS", "largest error, of the range"])
    with_cut_weights = emulated_logits(weights, images, "accurate", Cutting())
    print_errors("`accurate`, with the weights cut and not rounded", with_cut_weights, reference)
    for preset in ["accurate", "fast", *arguments.plan]:
        print_errors(f"`{preset}`", emulated_logits(weights, images, preset, EmulatedBackend()), reference)


if __name__ == "__main__":
    main()
