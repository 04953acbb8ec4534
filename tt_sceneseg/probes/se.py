"""The squeeze-and-excitation MLP: SceneSeg's seven shapes on random rows, and its 16 blocks on a sample's rows."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial
from tt_sceneseg.probes import Case, Context, variant
from tt_sceneseg.probes.activations import block_inputs, to_rows
from tt_sceneseg.reference.config import ENCODER, Block
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.tt.layers import Linear
from tt_sceneseg.tt.se.kernel import SEKernel
from tt_sceneseg.tt.stock.se import PlainSE, se_layers

SHAPES = [(32, 8), (96, 4), (144, 6), (240, 10), (480, 20), (672, 28), (1152, 48)]
TWO_TERMS = {"cpu": 3e-5, "device": 2e-3}
ONE_TERM = {"cpu": 0.02, "device": 0.3}


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield from (RandomSE(context, *shape) for shape in SHAPES[:2])
    yield from (WideSE(context, *shape) for shape in SHAPES[2:])
    yield from (RealSE(context, block) for block in ENCODER if block.kind == "mbconv")


class RandomSE(Case):
    def __init__(self, context: Context, channels: int, squeeze: int) -> None:
        self.context, self.channels, self.squeeze = context, channels, squeeze
        self.id, self.smallest = f"c{channels}_s{squeeze}", (channels, squeeze) in SHAPES[:2]

    @cached_property
    def layers(self) -> tuple[Linear, Linear]:
        c, s, draw = self.channels, self.squeeze, self.context.rng(self.id, "weights").standard_normal
        return se_layers(draw((s, c)) / c**0.5 / 50, draw(s) / 2, draw((c, s)) / s**0.5, draw(c) / 2)

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [30 * rng.standard_normal((1, 1, 1, self.channels))]

    def reference(self, x: np.ndarray) -> np.ndarray:
        fc1, fc2 = self.layers
        hidden = x.astype(np.float64) @ fc1.weight.T + fc1.bias
        return expit(hidden * expit(hidden) @ fc2.weight.T + fc2.bias)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return SEKernel(*self.layers).predict(x)

    @variant(max_abs_err=TWO_TERMS, programs=18)
    def stock(self, backend: Backend) -> Callable:
        fc1, fc2 = self.layers
        return lambda x: fc2(fc1(x))

    @variant(max_abs_err=TWO_TERMS, times_stock=2, floor=1e-6, programs=1, faster=True, predicted=True)
    def kernel(self, backend: Backend) -> Callable:
        return SEKernel(*self.layers)

    @variant(max_abs_err=ONE_TERM, programs=2)
    def plain(self, backend: Backend) -> Callable:
        return PlainSE(*self.layers)

    @variant(max_abs_err=2e-6, programs=1, faster=True)
    def exact(self, backend: Backend) -> Callable:
        return SEKernel(*self.layers, exact=True)

    def columns(self, trial: Trial) -> dict[str, Any]:
        """The least that can move is the row, the float32 parameters and the output, once each."""
        parameters = sum(fc.weight.nbytes + fc.bias.nbytes for fc in self.layers)
        return {"dram_bytes_least": parameters + 2 * trial.arrays[0].nbytes} if trial.backend.on_device else {}


class WideSE(RandomSE):
    """The baselines' many programs are slow on a simulator, so there they get every check on the smallest only."""

    stock = variant(max_abs_err=TWO_TERMS, programs=18, expensive={"sim": True})(RandomSE.stock)
    plain = variant(max_abs_err=ONE_TERM, programs=2, expensive={"sim": True})(RandomSE.plain)


class RealSE(RandomSE):
    """On the first sample. The programs are those of the seven shapes, so the cheap checks are not run again."""

    expensive = True

    def __init__(self, context: Context, block: Block) -> None:
        self.context, self.block, self.sample = context, block, context.samples[0]
        self.id = f"{block.name}_{self.sample.name}"

    @cached_property
    def layers(self) -> tuple[Linear, Linear]:
        weights = self.context.weights
        return se_layers(*weights[self.block.layers["fc1"].key], *weights[self.block.layers["fc2"].key])

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        (x,) = block_inputs(self.context, self.context.samples[0], self.block)
        return [to_rows(SceneSeg(self.context.weights).widen(self.block, x).mean((2, 3), keepdim=True))]
