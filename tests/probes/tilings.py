"""A probe with a convolution for each tiling of the full-size frame. On 2 x 2 cores, each core has several blocks."""

from dataclasses import astuple

import numpy as np
import torch

from tt_sceneseg.backends.base import Conv
from tt_sceneseg.probes import Input, variant
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.probes.emulation import Emulated
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.tilings import TILINGS, WITH_BF16_WEIGHTS

HW = (32, 64)
CHANNELS = 64


class Tiled(Emulated):
    """A 3 x 3 convolution with GELU, at the precision of the decoder in `fast`."""

    expensive = True
    times_predicted = 1.5
    weight = np.random.default_rng(0).standard_normal((CHANNELS, CHANNELS, 3, 3), np.float32) / 24

    def __init__(self, tiling):
        self.tiling = tiling
        self.id = "_".join(map(str, astuple(tiling)))

    def inputs(self, rng):
        return [Input(rng.standard_normal((1, 1, HW[0] * HW[1], CHANNELS)), "bfloat16", "row_major")]

    def reference(self, x):
        y = torch.nn.functional.conv2d(from_rows(x, HW), torch.tensor(self.weight).double(), padding=1)
        return to_rows(torch.nn.functional.gelu(y))

    @variant(max_rel_err=2e-2)
    def kernel(self, backend):
        precision = FAST["decoder4.conv1"]
        conv = Conv(self.weight, padding=(1, 1, 1, 1), activation="gelu", precision=precision, tiling=self.tiling)
        return lambda x: backend.conv2d(x, conv, 1, HW)


def cases(context):
    distinct_tilings = dict.fromkeys([*TILINGS.values(), *WITH_BF16_WEIGHTS.values()])
    return [Tiled(tiling) for tiling in distinct_tilings]
