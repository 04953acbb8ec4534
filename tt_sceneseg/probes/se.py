"""Checks the squeeze-and-excitation MLP: its seven shapes on random rows, and its 16 layers on a sample's rows."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.probes import Case, Context, Size, variant
from tt_sceneseg.probes.activations import block_inputs, to_rows
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE
from tt_sceneseg.reference.config import ENCODER, Block
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.tt.layers import Linear
from tt_sceneseg.tt.se.kernel import SEKernel
from tt_sceneseg.tt.se.pages import MAX_CORES, MAX_HIDDEN, most_tiles
from tt_sceneseg.tt.stock.se import PlainSE, se_layers

# Each shape is the number of channels and the number of hidden units that they are squeezed to.
SMALLEST_SHAPES = [(32, 8), (96, 4)]
WIDE_SHAPES = [(144, 6), (240, 10), (480, 20), (672, 28), (1152, 48)]
SHAPES = SMALLEST_SHAPES + WIDE_SHAPES

# Limits of the absolute error, by how many bf16 terms carry each value. A gate lies between 0 and 1.
TWO_TERMS = {"cpu": 3e-5, "device": 2e-3}
ONE_TERM = {"cpu": 0.02, "device": 0.3}
EXACT_LIMIT = 2e-6

STOCK_PROGRAMS = 18
PLAIN_PROGRAMS = 2

# Random rows are large, and the first layer's weights are small to match, so that SiLU does not saturate.
ROW_SCALE = 30
FC1_SHRINKAGE = 50


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    for channels, squeeze in SMALLEST_SHAPES:
        yield RandomSE(context, channels, squeeze)
    for channels, squeeze in WIDE_SHAPES:
        yield WideSE(context, channels, squeeze)
    for block in ENCODER:
        if block.kind == "mbconv":
            yield RealSE(context, block)


def scan(context: Context, size: Size) -> Case:
    """Draw any shape that both forms of the kernel take. The row's tiles must divide evenly among the cores."""
    squeeze = size("squeeze", 1, MAX_HIDDEN)
    divisor = size("divisor", 1, most_tiles(squeeze, exact=True))
    tiles = size("tiles", divisor, divisor * MAX_CORES, multiple=divisor)
    channels = size("channels", (tiles - 1) * TILE + 1, tiles * TILE)
    return DrawnSE(context, channels, squeeze)


class RandomSE(Case):
    """One shape, with random weights and a random row."""

    timed = ONLY_ON_A_DEVICE

    def __init__(self, context: Context, channels: int, squeeze: int) -> None:
        self.context = context
        self.channels = channels
        self.squeeze = squeeze
        self.id = f"c{channels}_s{squeeze}"
        self.smallest = (channels, squeeze) in SMALLEST_SHAPES

    @cached_property
    def layers(self) -> tuple[Linear, Linear]:
        """The two linear layers, which every variant is built from."""
        draw = self.context.rng(self.id, "weights").standard_normal
        fc1_weight = draw((self.squeeze, self.channels)) / self.channels**0.5 / FC1_SHRINKAGE
        fc1_bias = draw(self.squeeze) / 2
        fc2_weight = draw((self.channels, self.squeeze)) / self.squeeze**0.5
        fc2_bias = draw(self.channels) / 2
        return se_layers(fc1_weight, fc1_bias, fc2_weight, fc2_bias)

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [ROW_SCALE * rng.standard_normal((1, 1, 1, self.channels))]

    def reference(self, x: np.ndarray) -> np.ndarray:
        fc1, fc2 = self.layers
        sums = x.astype(np.float64) @ fc1.weight.T + fc1.bias
        hidden = sums * expit(sums)  # SiLU
        return expit(hidden @ fc2.weight.T + fc2.bias)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return SEKernel(*self.layers).predict(x)

    @variant(max_abs_err=TWO_TERMS, programs=STOCK_PROGRAMS)
    def stock(self, backend: Backend) -> Callable:
        fc1, fc2 = self.layers
        return lambda x: fc2(fc1(x))

    @variant(max_abs_err=TWO_TERMS, times_stock=2, floor=1e-6, programs=1, faster=("stock", "plain"), predicted=True)
    def kernel(self, backend: Backend) -> Callable:
        return SEKernel(*self.layers)

    @variant(max_abs_err=ONE_TERM, programs=PLAIN_PROGRAMS)
    def plain(self, backend: Backend) -> Callable:
        return PlainSE(*self.layers)

    @variant(max_abs_err=EXACT_LIMIT, programs=1, faster=("stock", "plain"))
    def exact(self, backend: Backend) -> Callable:
        return SEKernel(*self.layers, exact=True)

    def columns(self, trial: Trial) -> dict[str, Any]:
        """Add the least that a device could move: the row, the float32 parameters and the output, once each."""
        if not trial.backend.on_device:
            return {}
        parameter_bytes = sum(layer.weight.nbytes + layer.bias.nbytes for layer in self.layers)
        row_bytes = trial.arrays[0].nbytes  # the output is a row of the same size
        return {"dram_bytes_least": parameter_bytes + 2 * row_bytes}


class DrawnSE(RandomSE):
    """A drawn shape. The kernel is not held to `stock`, whose many programs would be compiled for each."""

    @variant(max_abs_err=TWO_TERMS, programs=1)
    def kernel(self, backend: Backend) -> Callable:
        return super().kernel(backend)


class WideSE(RandomSE):
    """One of the larger shapes.

    The baselines' many programs are slow on a simulator, so there they get every check only on the smallest shapes.
    """

    @variant(max_abs_err=TWO_TERMS, programs=STOCK_PROGRAMS, expensive={"sim": True})
    def stock(self, backend: Backend) -> Callable:
        return super().stock(backend)

    @variant(max_abs_err=ONE_TERM, programs=PLAIN_PROGRAMS, expensive={"sim": True})
    def plain(self, backend: Backend) -> Callable:
        return super().plain(backend)


class RealSE(RandomSE):
    """One block's own weights, on the row that the reference feeds them for the first sample.

    Its programs are those of the seven shapes, so the checks that need many calls are not run again.
    """

    expensive = True

    def __init__(self, context: Context, block: Block) -> None:
        self.context = context
        self.block = block
        self.sample = context.samples[0]
        self.id = f"{block.name}_{self.sample.name}"

    @cached_property
    def layers(self) -> tuple[Linear, Linear]:
        weights = self.context.weights
        fc1 = weights[self.block.layers["fc1"].key]
        fc2 = weights[self.block.layers["fc2"].key]
        return se_layers(*fc1, *fc2)

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        (x,) = block_inputs(self.context, self.context.samples[0], self.block)
        wide_map = SceneSeg(self.context.weights).widen(self.block, x)
        return [to_rows(wide_map.mean((2, 3), keepdim=True))]
