"""The share of the pixels that change class against float32, by the emulation of a device's rounding."""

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
    """The weights go up as they are, and the matrix unit cuts them."""

    def weights(self, weights, dtype, fidelity):
        return weights


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("samples", nargs="*")
parser.add_argument("--weights", default="seeded")
parser.add_argument("--plan", action="append", default=[])
given = parser.parse_args()
torch.set_grad_enabled(False)
weights = load_weights(find_weights(given.weights).path)
images = [sample.image for sample in load_samples(given.samples, "bgr")]
wanted = torch.cat([SceneSeg(weights)(normalise(each.pixels, "bgr").float())[0].flatten(1).T for each in images])
forms = {"`accurate`, with the weights cut and not rounded": ("accurate", Cutting())}
forms |= {f"`{preset}`": (preset, EmulatedBackend()) for preset in ["accurate", "fast", *given.plan]}
print_heading(["preset", "changed pixels", "RMS error, of the logits' RMS", "largest error, of the range"])
for name, (preset, host) in forms.items():
    with emulating(host):
        model = TtSceneSeg(weights, preset=preset)
        logits = torch.cat([model(each.device_input()).tensor[0, 0].float() for each in images])
    changed, error = (logits.argmax(1) != wanted.argmax(1)).float().mean(), logits - wanted
    print_row(
        name, *map("{:.2%}".format, [changed, error.norm() / wanted.norm(), error.abs().max() / wanted.abs().max()])
    )
