"""Searches for the cheapest precision plan that keeps the changed pixels, or the loss of IoU, within a budget.

Each layer's options are measured once: what each costs, and how much noise it adds to the logits. A price for that
noise then chooses a whole plan, since each layer takes the option with the least cost plus price times noise. The
price is bisected, and each plan on the way is judged by emulating it on the frames.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from tt_sceneseg.backends.base import Precision
from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Fidelity
from tt_sceneseg.hardware.tensix import P150_GRID, PASSES
from tt_sceneseg.host.iou import FOREGROUND, ious
from tt_sceneseg.host.preprocess import PreparedImage
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, LAYERS, Block, blocks_before, size_after
from tt_sceneseg.reference.network import SceneSeg, classes_in_float32, normalise
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.common.functions import Activation
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import ACCURATE, PrecisionPlan, choices, with_rules

# The finest plan that stays on chip. A float32 convolution of the context block or the decoder would not fit L1.
IN_BF16 = {"weights": "bfloat16", "activations": "bfloat16"}
FINEST = with_rules(ACCURATE, {"context.conv*": IN_BF16, "decoder*": IN_BF16})

# The types of weights and the fidelities that are tried for each layer.
ARITHMETIC: list[tuple[Dtype, Fidelity]] = [
    ("bfloat16", "HiFi4"),
    ("bfloat16", "HiFi3"),
    ("bfloat16", "HiFi2"),
    ("bfloat8_b", "HiFi3"),
    ("bfloat8_b", "HiFi2"),
    ("bfloat8_b", "LoFi"),
]
CORES = math.prod(P150_GRID)
DECODER_CORNER = (6, 12)  # a decoder block's options are measured on this much of its input
JUST_ABOVE = 1.0001  # a price is this many times a tie, so that the finer option wins there
RESOLUTION = 100  # the bisection stops when no more than one in this many prices is left


class Option(NamedTuple):
    """One precision that a layer could have."""

    precision: Precision
    cost: float
    noise: float  # the variance that it adds to the logits


class Tried(NamedTuple):
    """A plan that has been emulated."""

    plan: PrecisionPlan
    changed: float  # the fraction of the pixels that change class, over all frames
    foreground_loss: float = 0  # one less the foreground's IoU with float32's mask, as the mean over the frames

    def __str__(self) -> str:
        return f"changes {self.changed:.2%} of the pixels, and loses {self.foreground_loss:.2%} of the foreground's IoU"


class Budget(NamedTuple):
    """The most that a plan may have of each of those two figures."""

    changed: float = 1
    foreground_loss: float = 1

    def allows(self, tried: Tried) -> bool:
        return tried.changed <= self.changed and tried.foreground_loss <= self.foreground_loss


class LayerSize(NamedTuple):
    """What a layer reads, does and writes in one frame."""

    weights: int
    macs: int
    outputs: int


def search(weights: Weights, images: Sequence[PreparedImage], budget: Budget, say: Callable[[str], None]) -> Tried:
    """Find the cheapest plan whose masks of these images are within the budget."""
    order = images[0].channel_order
    float32_masks = [classes_in_float32(weights, image.pixels, order) for image in images]

    def emulate(plan: PrecisionPlan) -> Tried:
        model = TtSceneSeg(weights, order, preset=plan)
        changed = []
        losses = []
        for image, float32_mask in zip(images, float32_masks, strict=True):
            mask = model.classes(image.device_input())[0, 0].numpy()
            changed.append((mask != float32_mask).mean())
            losses.append(1 - ious(mask, float32_mask)[FOREGROUND])
        tried = Tried(plan, float(np.mean(changed)), float(np.mean(losses)))
        say(f"A plan at {plan_cost(plan) / plan_cost(FINEST):.0%} of the finest's cost {tried}.")
        return tried

    finest = emulate(FINEST)
    if not budget.allows(finest):
        raise InputError(f"no plan that stays on chip meets the budget: the finest {finest}")
    say("Ranking each layer's options.")
    return cheapest(_options_by_layer(weights, images[0]), finest, emulate, budget)


def cheapest(
    options: Mapping[str, Sequence[Option]], best: Tried, emulate: Callable[[PrecisionPlan], Tried], budget: Budget
) -> Tried:
    """Bisect the price of noise for the cheapest plan within the budget. `best` is a plan that is within it."""
    prices = _prices(options)
    low = 0
    high = len(prices)
    while high - low > len(prices) // RESOLUTION:
        middle = (low + high) // 2
        tried = emulate(_plan_at(prices[middle], options))
        if budget.allows(tried):
            best = tried
            high = middle
        else:
            low = middle + 1
    return best


def _prices(options: Mapping[str, Sequence[Option]]) -> list[float]:
    """List the prices that are worth trying, lowest first. A plan changes only where two options of a layer tie."""
    ties = set()
    for layer_options in options.values():
        for coarse, fine in product(layer_options, repeat=2):
            if coarse.cost < fine.cost and coarse.noise > fine.noise:
                ties.add((fine.cost - coarse.cost) / (coarse.noise - fine.noise))
    return [0.0, *(JUST_ABOVE * tie for tie in sorted(ties))]


def _plan_at(price: float, options: Mapping[str, Sequence[Option]]) -> PrecisionPlan:
    """Give each layer the option that is cheapest when noise has this price."""

    def total_cost(option: Option) -> float:
        return option.cost + price * option.noise

    return {key: min(layer_options, key=total_cost).precision for key, layer_options in options.items()}


def plan_cost(plan: PrecisionPlan) -> float:
    return sum(layer_cost(key, precision) for key, precision in plan.items())


def layer_cost(key: str, precision: Precision) -> float:
    """Price a layer's arithmetic and bytes at a p150's peak rates, as if all the bytes came from DRAM.

    The result ranks plans. It is not a time that a card would take.
    """
    size = SIZES[key]
    weight_bytes = size.weights * TILE_BYTES[precision.weights] / TILE**2
    output_bytes = size.outputs * TILE_BYTES[precision.activations] / TILE**2
    cycles = size.macs * PASSES[precision.fidelity] / timing.MACS_PER_CYCLE / CORES
    if "function" in choices(key):  # a form's cycles may overlap the products, but only after a core's first tile
        cycles += size.outputs / TILE**2 * Activation(LAYERS[key].activation, precision.function).cycles / CORES
    return cycles / timing.CLOCK_GHZ + (weight_bytes + output_bytes) / timing.DRAM_BYTES_PER_NS


def _sizes() -> Iterator[tuple[str, LayerSize]]:
    """Give each layer's key and size, with the decoder folded."""
    hw = INPUT_HW
    for block in BLOCKS:
        for role, layer in block.layers.items():
            hw = layer.output_hw(hw)
            pixels = 1 if role.startswith("fc") else math.prod(hw)
            weights = math.prod(layer.shape)
            macs_per_pixel = weights
            if block.kind == "decoder" and role == "conv0":
                # The fold turns 3 x 3 taps into 2 x 2 taps for each of a pixel's four parities.
                macs_per_pixel = weights * 4 // 9
                weights = weights * 16 // 9
            if role == "skip":
                # The fold turns the skip link into a 3 x 3 convolution, straight to the outputs of conv0.
                weights = 9 * layer.shape[1] * block.layers["conv0"].outputs
                macs_per_pixel = weights
            yield layer.key, LayerSize(weights, macs_per_pixel * pixels, layer.outputs * pixels)


SIZES = dict(_sizes())


def _options_by_layer(weights: Weights, image: PreparedImage) -> dict[str, list[Option]]:
    """Measure the options of every layer that has a precision of its own."""
    maps, gains = _maps_and_gains(weights, image)
    options = {}
    for block in BLOCKS:
        meter = _NoiseMeter(weights, image, block, maps, gains[block.name])
        for layer in block.layers.values():
            if layer.key in FINEST:
                options[layer.key] = _options_of(layer.key, meter)
    return options


def _options_of(key: str, meter: "_NoiseMeter") -> list[Option]:
    """Combine each arithmetic, type of output and function. Their noises are measured apart, and taken to add up."""
    finest = FINEST[key]
    allowed_weights = choices(key).get("weights", ())
    arithmetics = [
        replace(finest, weights=dtype, fidelity=fidelity) for dtype, fidelity in ARITHMETIC if dtype in allowed_weights
    ]
    arithmetic_noises = meter.noises(key, arithmetics)
    output_noises = meter.noises(key, [replace(finest, activations="bfloat16")])
    forms: list[Any] = choices(key).get("function", [])
    function_noises = meter.noises(key, [replace(finest, function=form) for form in forms])
    options = []
    for arithmetic, output, function in product(arithmetic_noises, output_noises, function_noises):
        precision = replace(arithmetic, activations=output.activations, function=function.function)
        noise = arithmetic_noises[arithmetic] + output_noises[output] + function_noises[function]
        options.append(Option(precision, layer_cost(key, precision), noise))
    return options


def _maps_and_gains(weights: Weights, image: PreparedImage) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """Give each block's float32 output, and the gain of each of its channels.

    A gain says how much of a unit of noise in that channel reaches the differences between the logits. Only those
    differences decide a pixel's class.
    """
    with torch.enable_grad():
        pixels = normalise(image.pixels, image.channel_order).float().requires_grad_()
        maps = SceneSeg(weights).outputs(pixels)
        logits = maps[BLOCKS[-1].name]
        direction = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
        slopes = torch.autograd.grad(logits, list(maps.values()), direction - direction.mean(1))
    gains = {name: slope.square().sum((0, 2, 3)) for name, slope in zip(maps, slopes, strict=True)}
    return {name: output.detach() for name, output in maps.items()}, gains


class _NoiseMeter:
    """Measures the noise that a coarser layer in one block adds to the logits, by emulating only that block."""

    def __init__(
        self, weights: Weights, image: PreparedImage, block: Block, maps: Mapping[str, torch.Tensor], gain: torch.Tensor
    ) -> None:
        self._weights = weights
        self._image = image
        self._block = block
        self._gain = gain
        self._inputs = _block_inputs(block, maps)
        self._finest_output = self._output(FINEST)

    def noises(self, key: str, precisions: Sequence[Precision]) -> dict[Precision, float]:
        """Give the noise of the layer's finest precision, which is 0, and of each of these."""
        noises = {FINEST[key]: 0.0}
        for precision in precisions:
            if precision not in noises:
                error = self._output({**FINEST, key: precision}) - self._finest_output
                noises[precision] = float(error.square().mean((0, 1, 2)) @ self._gain)
        return noises

    def _output(self, plan: PrecisionPlan) -> torch.Tensor:
        model = TtSceneSeg(self._weights, self._image.channel_order, preset=plan)
        if not self._inputs:
            return model.stem(self._image.device_input()).tensor.float()
        return model.block(self._block, *self._inputs).tensor.float()


def _block_inputs(block: Block, maps: Mapping[str, torch.Tensor]) -> list[FeatureMap]:
    """Pick the maps that a block reads. The stem reads the frame, and so gets none."""
    earlier = blocks_before(block)
    if not earlier:
        return []
    hw = DECODER_CORNER if block.kind == "decoder" else size_after(earlier, INPUT_HW)
    inputs = [_corner(maps[earlier[-1].name], hw)]
    if block.skip:
        inputs.append(_corner(maps[block.skip], size_after([block], hw)))
    return inputs


def _corner(image: torch.Tensor, hw: tuple[int, int]) -> FeatureMap:
    """Cut the top left corner out of a (1, C, H, W) image."""
    height, width = hw
    pixels = image[:, :, :height, :width].permute(0, 2, 3, 1)
    return FeatureMap(pixels.reshape(1, 1, height * width, -1), hw)
