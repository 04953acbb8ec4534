"""A probe of our own programs in the preset `fast`, with no stock op beside them, on shapes that fill no tile."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from tt_sceneseg.probes import Case, Input, variant
from tt_sceneseg.probes.convolution import DECODER, Convolution, Upsampling
from tt_sceneseg.probes.depthwise import Depthwise
from tt_sceneseg.probes.network import Classes
from tt_sceneseg.probes.pointwise import TEMPLATE, DrawnPointwise
from tt_sceneseg.probes.projection import Projection
from tt_sceneseg.reference.config import ENCODER, LAYERS
from tt_sceneseg.tt.interleave.kernel import InterleaveKernel
from tt_sceneseg.tt.precision_plan import FAST

WITHOUT_BFLOAT8 = replace(FAST["decoder3.conv1"], weights="bfloat16")  # wolfpine cannot unpack that type


class DepthwiseAlone(Depthwise):
    stock = None
    plain = None

    @variant(max_rel_err=1e-2, programs=1)
    def kernel(self, backend):
        return super().kernel(backend)


class ProjectionAlone(Projection):
    stock = None
    plain = None

    @variant(max_rel_err=1e-2, programs=1)
    def kernel(self, backend):
        return super().kernel(backend)


class ConvolutionAlone(Convolution):
    precision = WITHOUT_BFLOAT8
    stock = None
    plain = None

    @variant(max_rel_err=2e-2, programs=3)
    def kernel(self, backend):
        return super().kernel(backend)


class UpsamplingAlone(Upsampling):
    precision = WITHOUT_BFLOAT8
    stock = None
    plain = None

    @variant(max_rel_err=2e-2, programs=4)
    def kernel(self, backend):
        return super().kernel(backend)


class PointwiseAlone(DrawnPointwise):
    stock = None
    plain = None


class Interleave(Case):
    """The end of a folded decoder block, for an output of 4 x 10 pixels and 32 channels."""

    id = "interleave_4x10"
    bias = np.random.default_rng(0).standard_normal((3, 3, 32))  # for a first, an inner and a last row and column

    def inputs(self, rng):
        even_rows = rng.standard_normal((1, 1, 12, 64))
        odd_rows = rng.standard_normal((1, 1, 12, 64))
        skip = rng.standard_normal((1, 1, 40, 32))
        return [Input(array, "bfloat16", "row_major") for array in (even_rows, odd_rows, skip)]

    def reference(self, even_rows, odd_rows, skip):
        kind_of_row = [0, 1, 1, 2]
        kind_of_column = [0, 1, 1, 1, 1, 1, 1, 1, 1, 2]
        y = skip.reshape(4, 10, 32) + self.bias[kind_of_row][:, kind_of_column]
        # Each row comes with a spare pixel at both ends.
        y[0::2] += even_rows.reshape(2, 12, 32)[:, 1:-1]
        y[1::2] += odd_rows.reshape(2, 12, 32)[:, 1:-1]
        return torch.nn.functional.gelu(torch.from_numpy(y)).numpy().reshape(skip.shape)

    @variant(max_rel_err=2**-8, programs=1)
    def kernel(self, backend):
        return partial(backend.fused, InterleaveKernel(self.bias, (4, 10), "bfloat16"))


def narrowed(block, channels):
    """Give a decoder block whose maps have so many channels. Its skip link keeps its own."""
    layers = {
        role: replace(layer, shape=(channels, layer.shape[1] if role == "skip" else channels, *layer.shape[2:]))
        for role, layer in block.layers.items()
    }
    return replace(block, layers=layers)


def cases(context):
    narrow_block = narrowed(DECODER[3], 32)
    for case in [
        ConvolutionAlone(context, narrow_block.layers["conv1"], (3, 15), is_drawn=True),
        UpsamplingAlone(context, narrow_block, (2, 3), is_drawn=True),
        PointwiseAlone(context, replace(TEMPLATE, shape=(48, 24, 1, 1)), (5, 7), "quintic", writes_planes=True),
        DepthwiseAlone(context, LAYERS["mbconv00.depthwise"], (5, 7)),
        DepthwiseAlone(context, LAYERS["mbconv03.depthwise"], (3, 5)),
        ProjectionAlone(context, ENCODER[3], (5, 7)),
        Interleave(),
        Classes((3, 20)),
    ]:
        case.expensive = True
        yield case
