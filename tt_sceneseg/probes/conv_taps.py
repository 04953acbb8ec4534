"""A convolution as one matmul for each tap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F

from tt_sceneseg.backends.base import Backend, Conv
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.conv_taps import conv_taps
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.probes.rewriting import RewriteCase

CPU_RMS = 1e-4


def cases(context: Context) -> Iterator[Case]:
    yield from (Taps(context, *each) for each in product((1, 3), (1, 2), (0, 1)))
    yield Taps(context, 3, 1, 2, dilation=2)
    yield Taps(context, 3, 1, 1, channels=(32, 96))
    # decoder2.conv1, at the size of the smallest decoder step on a simulator
    yield Taps(context, 3, 1, 1, channels=(512, 256), batch=1, hw=(4, 8) if context.simulated else (80, 160))


@dataclass
class Taps(RewriteCase):
    context: Context
    size: int
    stride: int
    padding: int
    dilation: int = 1
    channels: tuple[int, int] = (64, 96)
    batch: int = 2
    hw: tuple[int, int] = (23, 25)
    rewrite = staticmethod(conv_taps)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self.id = f"k{self.size}_s{self.stride}_p{self.padding}_d{self.dilation}_c{self.channels[0]}"
        self.shapes = [(1, 1, self.batch * self.hw[0] * self.hw[1], self.channels[0])]
        applies = self.channels[0] >= 64
        self.counts = {
            "conv2d": int(not applies),
            "linear": applies * self.size**2,
            "add": applies * (self.size**2 - 1),
        }
        self.expensive = self.channels[0] > 96 or self.context.simulated

    @cached_property
    def conv(self) -> Conv:
        draw, (inputs, outputs), pad = self.context.rng(self.id).standard_normal, self.channels, self.padding
        weight = draw((outputs, inputs, self.size, self.size), np.float32) / np.float32(self.size * inputs**0.5)
        return Conv(weight, draw(outputs, np.float32), (self.stride, self.stride), (pad, pad, pad, pad), self.dilation)

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        return ops.conv2d(x, self.conv, self.batch, self.hw)

    def reference(self, x: np.ndarray) -> np.ndarray:
        weight, bias = (torch.from_numpy(each).double() for each in (self.conv.weight, self.conv.bias))
        return to_rows(F.conv2d(from_rows(x, self.hw), weight, bias, self.stride, self.padding, self.dilation))

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        if not trial.backend.on_device:
            rms = np.linalg.norm(trial.output - trial.reference) / np.linalg.norm(trial.reference)
            yield "rms", None if rms < CPU_RMS else f"the relative RMS error is {rms:.3g}, and the limit {CPU_RMS}"
