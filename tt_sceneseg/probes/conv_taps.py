"""Checks the rewrite that turns a convolution into one matmul for each tap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import fx

from tt_sceneseg.backends.base import Backend, Conv
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.conv_taps import conv_taps
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.probes.rewriting import RewriteCase

CPU_RMS = 1e-4  # the limit of the RMS error on `cpu`, as a fraction of the reference's RMS
LEAST_CHANNELS = 64  # the rewrite must leave a convolution with fewer input channels alone
MOST_CHEAP_CHANNELS = 96  # a case with more input channels gets only the checks that need few calls


def cases(context: Context) -> Iterator[Case]:
    for size, stride, padding in product((1, 3), (1, 2), (0, 1)):
        yield Taps(context, size, stride, padding)
    yield Taps(context, size=3, stride=1, padding=2, dilation=2)
    yield Taps(context, size=3, stride=1, padding=1, channels=(32, 96))
    # This is decoder2.conv1. A simulator gets the size that a decoder block has there.
    hw = (4, 8) if context.simulated else (80, 160)
    yield Taps(context, size=3, stride=1, padding=1, channels=(512, 256), batch=1, hw=hw)


@dataclass
class Taps(RewriteCase):
    """One convolution with a square kernel and random weights."""

    context: Context
    size: int
    stride: int
    padding: int
    dilation: int = 1
    channels: tuple[int, int] = (64, 96)  # in and out
    batch: int = 2
    hw: tuple[int, int] = (23, 25)

    def __post_init__(self) -> None:
        in_channels, _ = self.channels
        height, width = self.hw
        self.id = f"k{self.size}_s{self.stride}_p{self.padding}_d{self.dilation}_c{in_channels}"
        self.shapes = [(1, 1, self.batch * height * width, in_channels)]
        self.expensive = in_channels > MOST_CHEAP_CHANNELS or self.context.simulated
        taps = self.size**2
        if in_channels >= LEAST_CHANNELS:
            self.counts = {"conv2d": 0, "linear": taps, "add": taps - 1}
        else:
            self.counts = {"conv2d": 1, "linear": 0, "add": 0}

    @cached_property
    def conv(self) -> Conv:
        in_channels, out_channels = self.channels
        draw = self.context.rng(self.id).standard_normal
        weight = draw((out_channels, in_channels, self.size, self.size), np.float32)
        weight /= np.float32(self.size * in_channels**0.5)  # so that the outputs have the inputs' size
        bias = draw(out_channels, np.float32)
        padding = (self.padding, self.padding, self.padding, self.padding)
        return Conv(weight, bias, (self.stride, self.stride), padding, self.dilation)

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        return ops.conv2d(x, self.conv, self.batch, self.hw)

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        return conv_taps(original)

    def reference(self, x: np.ndarray) -> np.ndarray:
        weight = torch.from_numpy(self.conv.weight).double()
        bias = torch.from_numpy(self.conv.bias).double()
        return to_rows(F.conv2d(from_rows(x, self.hw), weight, bias, self.stride, self.padding, self.dilation))

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if trial.backend.on_device:
            return
        rms = np.linalg.norm(trial.output - trial.reference) / np.linalg.norm(trial.reference)
        yield "rms", None if rms < CPU_RMS else f"the relative RMS error is {rms:.3g}, and the limit {CPU_RMS}"
