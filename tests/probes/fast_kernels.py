"""Our own programs of the preset `fast` with no stock op beside them, on shapes that fill no tile."""

from functools import partial

import numpy as np
import torch

from tt_sceneseg.probes import Case, Input, variant
from tt_sceneseg.probes.depthwise import Depthwise
from tt_sceneseg.probes.network import Classes
from tt_sceneseg.probes.projection import Projection
from tt_sceneseg.reference.config import ENCODER, LAYERS
from tt_sceneseg.tt.interleave.kernel import InterleaveKernel


class DepthwiseAlone(Depthwise):
    stock = plain = None
    kernel = variant(max_rel_err=1e-2, programs=1)(lambda self, backend: Depthwise.kernel(self, backend))


class ProjectionAlone(Projection):
    stock = plain = None
    kernel = variant(max_rel_err=1e-2, programs=1)(lambda self, backend: Projection.kernel(self, backend))


class Interleave(Case):
    id, bias = "interleave_4x10", np.random.default_rng(0).standard_normal((3, 3, 32))

    def inputs(self, rng):
        return [
            Input(rng.standard_normal((1, 1, *shape)), "bfloat16", "row_major")
            for shape in [(12, 64), (12, 64), (40, 32)]
        ]

    def reference(self, even, odd, skip):
        y = skip.reshape(4, 10, 32) + self.bias[[0, 1, 1, 2]][:, [0, *[1] * 8, 2]]
        y[0::2] += even.reshape(2, 12, 32)[:, 1:-1]
        y[1::2] += odd.reshape(2, 12, 32)[:, 1:-1]
        return torch.nn.functional.gelu(torch.from_numpy(y)).numpy().reshape(skip.shape)

    @variant(max_rel_err=2**-8, programs=1)
    def kernel(self, backend):
        return partial(backend.fused, InterleaveKernel(self.bias, (4, 10), "bfloat16"))


def cases(context):
    for case in [
        DepthwiseAlone(context, LAYERS["mbconv00.depthwise"], (5, 7)),
        DepthwiseAlone(context, LAYERS["mbconv03.depthwise"], (3, 5)),
        ProjectionAlone(context, ENCODER[3], (5, 7)),
        Interleave(),
        Classes((3, 20)),
    ]:
        case.expensive = True
        yield case
