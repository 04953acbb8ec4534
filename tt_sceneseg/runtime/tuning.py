"""The search for the cheapest plan that keeps the changed pixels within a budget.

Each layer's options are ranked once, by what they save and by the noise that they add to the logits. A price for that
noise then chooses a whole plan. The price is bisected, and each plan is judged by emulating it on the frames.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from tt_sceneseg.backends.base import Precision
from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype, Fidelity
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.host.preprocess import PreparedImage
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, Block, blocks_before, size_after
from tt_sceneseg.reference.network import SceneSeg, normalise
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.tt.precision_plan import ACCURATE, PrecisionPlan, choices, with_rules

ON_CHIP = {"weights": "bfloat16", "activations": "bfloat16"}
FINEST = with_rules(ACCURATE, {"context.conv*": ON_CHIP, "decoder*": ON_CHIP})
ARITHMETIC: list[tuple[Dtype, Fidelity]] = [
    ("bfloat16", "HiFi4"),
    ("bfloat16", "HiFi3"),
    ("bfloat16", "HiFi2"),
    ("bfloat8_b", "HiFi3"),
    ("bfloat8_b", "HiFi2"),
    ("bfloat8_b", "LoFi"),
]
CORES = 130
CORNER = (6, 12)  # of a decoder step's input, on which its options are ranked


class Option(NamedTuple):
    precision: Precision
    cost: float
    noise: float  # the variance that it adds to the logits


class Tried(NamedTuple):
    plan: PrecisionPlan
    changed: float  # share of the pixels, over all frames


def search(weights: Weights, images: Sequence[PreparedImage], budget: float, say: Callable[[str], None]) -> Tried:
    order = images[0].channel_order
    with torch.no_grad():
        wanted = [SceneSeg(weights)(normalise(each.pixels, order).float())[0].argmax(0) for each in images]

    def tried(plan: PrecisionPlan) -> Tried:
        model = TtSceneSeg(weights, order, preset=plan)
        masks = (model.classes(each.device_input())[0, 0] for each in images)
        changed = float(np.mean([(ours != theirs).float().mean() for ours, theirs in zip(masks, wanted, strict=True)]))
        cost = plan_cost(plan) / plan_cost(FINEST)
        say(f"A plan at {cost:.0%} of the finest's cost changes {changed:.2%} of the pixels.")
        return Tried(plan, changed)

    finest = tried(FINEST)
    if finest.changed > budget:
        raise InputError(f"no plan that stays on chip meets the budget: the finest changes {finest.changed:.2%}")
    say("Ranking each layer's options.")
    return cheapest(dict(_options(weights, images[0])), finest, tried, budget)


def cheapest(
    options: Mapping[str, Sequence[Option]], best: Tried, tried: Callable[[PrecisionPlan], Tried], budget: float
) -> Tried:
    """The choice changes only at a price where two options of a layer are equal. `best` is within the budget."""
    pairs = (pair for each in options.values() for pair in product(each, each))
    ties = sorted({(b.cost - a.cost) / (a.noise - b.noise) for a, b in pairs if a.cost < b.cost and a.noise > b.noise})
    prices = [0.0, *(1.0001 * each for each in ties)]
    low, high = 0, len(prices)
    while high - low > len(prices) // 100:
        middle = (low + high) // 2
        price = prices[middle]
        found = tried(
            {key: min(each, key=lambda o: o.cost + price * o.noise).precision for key, each in options.items()}
        )
        if found.changed <= budget:
            best, high = found, middle
        else:
            low = middle + 1
    return best


def plan_cost(plan: PrecisionPlan) -> float:
    return sum(layer_cost(key, precision) for key, precision in plan.items())


def _sizes() -> Iterator[tuple[str, tuple[int, int, int]]]:
    """Each layer's weights, multiply-adds and outputs, with the decoder folded."""
    hw = INPUT_HW
    for block in BLOCKS:
        for role, layer in block.layers.items():
            hw, count = layer.output_hw(hw), math.prod(layer.shape)
            pixels = 1 if role.startswith("fc") else math.prod(hw)
            stored, used = (
                (count * 16 // 9, count * 4 // 9) if (block.kind, role) == ("decoder", "conv0") else (count, count)
            )
            if role == "skip":
                stored = used = 9 * layer.shape[1] * block.layers["conv0"].outputs
            yield layer.key, (stored, used * pixels, layer.outputs * pixels)


SIZES = dict(_sizes())


def layer_cost(key: str, precision: Precision) -> float:
    """Its arithmetic and its bytes at a p150's peak rates, as if all came from DRAM. It ranks plans, and is no time."""
    weights, macs, outputs = SIZES[key]
    moved = (weights * TILE_BYTES[precision.weights] + outputs * TILE_BYTES[precision.activations]) / TILE**2
    cycles = macs * PASSES[precision.fidelity] / timing.MACS_PER_CYCLE / CORES
    return cycles / timing.CLOCK_GHZ + moved / timing.DRAM_BYTES_PER_NS


def _options(weights: Weights, image: PreparedImage) -> Iterator[tuple[str, list[Option]]]:
    """The noise of a layer's arithmetic and that of its output's type are measured apart, and taken to add up."""
    maps, gains = _maps_and_gains(weights, image)
    for block in BLOCKS:
        noise_of = _noise_meter(weights, image, block, maps, gains[block.name])
        for key in (layer.key for layer in block.layers.values() if layer.key in FINEST):
            finest, allowed = FINEST[key], choices(key)
            sums = [replace(finest, weights=w, fidelity=f) for w, f in ARITHMETIC if w in allowed.get("weights", ())]
            outputs = [replace(finest, activations="bfloat16")]
            noises = [{finest: 0.0} | {p: noise_of(key, p) for p in each if p != finest} for each in (sums, outputs)]
            both = {replace(a, activations=b.activations): noises[0][a] + noises[1][b] for a, b in product(*noises)}
            yield key, [Option(each, layer_cost(key, each), noise) for each, noise in both.items()]


def _maps_and_gains(weights: Weights, image: PreparedImage) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """Each block's output, and for each of its channels how much of a unit of noise reaches the logits' differences."""
    with torch.enable_grad():
        maps = SceneSeg(weights).outputs(normalise(image.pixels, image.channel_order).float().requires_grad_())
        logits = maps[BLOCKS[-1].name]
        direction = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
        slopes = torch.autograd.grad(logits, list(maps.values()), direction - direction.mean(1))
    gains = {name: slope.square().sum((0, 2, 3)) for name, slope in zip(maps, slopes, strict=True)}
    return {name: each.detach() for name, each in maps.items()}, gains


def _noise_meter(
    weights: Weights, image: PreparedImage, block: Block, maps: Mapping[str, torch.Tensor], gain: torch.Tensor
) -> Callable[[str, Precision], float]:
    before = blocks_before(block)
    hw = CORNER if block.kind == "decoder" else size_after(before, INPUT_HW)
    sources = {before[-1].name: hw, block.skip: size_after([block], hw)} if before else {}
    inputs = [_rows(maps[name], size) for name, size in sources.items() if name]

    def output(plan: PrecisionPlan) -> torch.Tensor:
        model = TtSceneSeg(weights, image.channel_order, preset=plan)
        return (model.block(block, *inputs) if before else model.stem(image.device_input())).tensor.float()

    finest = output(FINEST)
    return lambda key, precision: float((output({**FINEST, key: precision}) - finest).square().mean((0, 1, 2)) @ gain)


def _rows(image: torch.Tensor, hw: tuple[int, int]) -> FeatureMap:
    return FeatureMap(image[:, :, : hw[0], : hw[1]].permute(0, 2, 3, 1).reshape(1, 1, math.prod(hw), -1), hw)
