"""A convolution for each tiling of the full-size plan, for 2 x 2 cores: each then has several blocks of its rows."""

from dataclasses import astuple

import numpy as np
import torch

from tt_sceneseg.backends.base import Conv
from tt_sceneseg.probes import Input, variant
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.probes.emulation import Emulated
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.tilings import TILINGS, WITH_BF16_WEIGHTS

CHANNELS = 64


class Tiled(Emulated):
    expensive, times_predicted, hw = True, 1.5, (32, 64)
    weight = np.random.default_rng(0).standard_normal((CHANNELS, CHANNELS, 3, 3), np.float32) / 24

    def __init__(self, tiling):
        self.tiling, self.id = tiling, "_".join(map(str, astuple(tiling)))

    def inputs(self, rng):
        return [Input(rng.standard_normal((1, 1, 32 * 64, CHANNELS)), "bfloat16", "row_major")]

    def reference(self, x):
        y = torch.nn.functional.conv2d(from_rows(x, self.hw).double(), torch.tensor(self.weight).double(), padding=1)
        return to_rows(torch.nn.functional.gelu(y))

    @variant(max_rel_err=2e-2)
    def kernel(self, backend):
        precision = FAST["decoder4.conv1"]
        conv = Conv(self.weight, padding=(1, 1, 1, 1), activation="gelu", precision=precision, tiling=self.tiling)
        return lambda x: backend.conv2d(x, conv, 1, self.hw)


def cases(context):
    yield from map(Tiled, dict.fromkeys([*TILINGS.values(), *WITH_BF16_WEIGHTS.values()]))
