"""What the probes of single layers have in common: random maps, random weights, and the layer's reference."""

import math

import numpy as np

from tt_sceneseg.hardware.formats import Memory
from tt_sceneseg.probes import Case, Context, Input
from tt_sceneseg.probes.activations import from_rows, to_rows
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE
from tt_sceneseg.reference.config import Layer
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.reference.parameters import LayerWeights

MOST_VALUES_IN_L1 = 2**22  # of an input, since the checks hold several copies of it


def random_weights(context: Context, layer: Layer) -> LayerWeights:
    """Draw weights that leave the size of the values about as it is."""
    draw = context.rng(layer.key, "weights").standard_normal
    weight = draw(layer.shape, np.float32) / np.float32(math.sqrt(math.prod(layer.shape[1:])))
    return LayerWeights(weight, draw(layer.outputs, np.float32))


def memory_of(hw: tuple[int, int], channels: int) -> Memory:
    """Say where an input of this size lies."""
    return "l1" if math.prod(hw) * channels <= MOST_VALUES_IN_L1 else "dram"


def random_map(rng: np.random.Generator, hw: tuple[int, int], channels: int) -> Input:
    values = rng.standard_normal((1, 1, math.prod(hw), channels), np.float32)
    return Input(values, "bfloat16", memory=memory_of(hw, channels))


class OneLayer(Case):
    """A layer that keeps the size of its map, with its activation, on a random bf16 map.

    A layer that `scan` has drawn is not one of the model's, so it gets random weights.
    """

    timed = ONLY_ON_A_DEVICE

    def __init__(
        self, context: Context, layer: Layer, hw: tuple[int, int], smallest: bool = False, is_drawn: bool = False
    ) -> None:
        self.context = context
        self.layer = layer
        self.hw = hw
        self.output_hw = hw
        self.smallest = smallest
        self.is_drawn = is_drawn
        self.id = f"c{layer.shape[1]}_{layer.outputs}_{hw[0]}x{hw[1]}"

    @property
    def weights(self) -> LayerWeights:
        return random_weights(self.context, self.layer) if self.is_drawn else self.context.weights[self.layer.key]

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [random_map(rng, self.hw, self.layer.shape[1])]

    def reference(self, x: np.ndarray) -> np.ndarray:
        return to_rows(SceneSeg({self.layer.key: self.weights}).layer(self.layer, from_rows(x, self.hw)))
