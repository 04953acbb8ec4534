"""Checks our convolution on each 3 x 3 layer and each folded upsampling that it runs, with that layer's weights.

Each variant takes and returns tiles. So the kernel's time here includes two conversions that the model seldom needs.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tt_sceneseg.backends.base import EXACT, Backend, Precision
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.probes import Case, Context, Input, Size, variant
from tt_sceneseg.probes.activations import folded_part, from_rows, to_rows
from tt_sceneseg.probes.emulation import ONLY_ON_A_DEVICE
from tt_sceneseg.probes.encoder_shapes import ON_A_SIMULATOR, ONLY_A_CARD_CAN_TELL, STOCK_LIMIT
from tt_sceneseg.probes.one_layer import OneLayer, memory_of, random_map, random_weights
from tt_sceneseg.reference.config import BLOCKS, CONTEXT_HW, INPUT_HW, LAYERS, Block, Layer, blocks_before, size_after
from tt_sceneseg.reference.network import SceneSeg
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.common.programs import FACE
from tt_sceneseg.tt.convolution import kernel as convolutions
from tt_sceneseg.tt.fold import FoldedUpsampling, fold_of
from tt_sceneseg.tt.planes.kernel import LEAST_CHANNELS, as_planes, as_tiles
from tt_sceneseg.tt.precision_plan import FAST
from tt_sceneseg.tt.stock.layers import Spatial, stock_layer
from tt_sceneseg.tt.tilings import tiling_of

LIMIT = 5e-2  # of the output's range, as for a block of `fast`, whose weights are bfloat8_b
SMALLEST_HW = (5, 17)  # leaves the last patch partly empty, in both directions
REDUCED_HW = (4, 8)  # on a simulator
MOST_DRAWN_MACS = 2**27  # so that a simulator is done with them in seconds
TAPS_OF_AN_UPSAMPLING = 16  # a window of 2 x 2 for each of four pixels
DECODER = [block for block in BLOCKS if block.kind == "decoder"]


def cases(context: Context) -> Iterator[Case]:
    context.ask_for_weights()
    yield Convolution(context, LAYERS["decoder4.conv2"], SMALLEST_HW, smallest=True)
    yield Upsampling(context, DECODER[3], SMALLEST_HW, smallest=True)
    if context.backend != "cpu":  # there `blocks` runs the same emulation at these sizes
        yield from _models_own(context)


def _models_own(context: Context) -> Iterator[Case]:
    for key in ("context.conv1", "context.conv2", "context.conv3"):
        yield Convolution(context, LAYERS[key], REDUCED_HW if context.simulated else CONTEXT_HW)
    for block in DECODER:
        input_hw = REDUCED_HW if context.simulated else size_after(blocks_before(block), INPUT_HW)
        output_hw = REDUCED_HW if context.simulated else size_after([block], input_hw)
        yield Upsampling(context, block, input_hw)
        for role in ("conv1", "conv2"):
            if role in block.layers:
                yield Convolution(context, block.layers[role], output_hw)


def scan(context: Context, size: Size) -> Case:
    """Draw a map, its channels, whether it is upsampled, and the channels of a skip link, if it has one."""
    inputs = size("inputs", TILE, 4 * TILE, multiple=TILE)
    outputs = size("outputs", FACE, 5 * TILE, multiple=FACE)
    most_pixels = MOST_DRAWN_MACS // (TAPS_OF_AN_UPSAMPLING * inputs * outputs)
    height = size("height", 1, min(140, most_pixels))
    width = size("width", 1, min(140, most_pixels // height))
    template = DECODER[3]
    conv = replace(template.layers["conv0"], shape=(outputs, inputs, 3, 3))
    if not size("upsamples", 0, 1):
        return Convolution(context, conv, (height, width), is_drawn=True)

    layers = {"upsample": replace(template.layers["upsample"], shape=(inputs, inputs, 2, 2))}
    skip_channels = LEAST_CHANNELS * size("skip", 0, 6)
    if skip_channels:
        layers["skip"] = replace(template.layers["skip"], shape=(inputs, skip_channels, 1, 1))
    block = replace(template, layers=layers | {"conv0": conv}, skip=template.skip if skip_channels else None)
    case = Upsampling(context, block, (height, width), is_drawn=True)
    case.plain = None  # type: ignore[assignment]  # its InterleaveKernel takes fewer sizes, and has a scan of its own
    return case


class Convolution(OneLayer):
    """One 3 x 3 layer."""

    def __init__(
        self, context: Context, layer: Layer, hw: tuple[int, int], smallest: bool = False, is_drawn: bool = False
    ) -> None:
        super().__init__(context, layer, hw, smallest, is_drawn)
        self.expensive = not (smallest or is_drawn)
        self.tiling = replace(tiling_of(layer.key, self.precision), frees_input=False)  # of `plain`
        if memory_of(hw, layer.shape[1]) == "l1":  # ttnn slices only what is in DRAM
            self.tiling = replace(self.tiling, slices=1)

    @property
    def precision(self) -> Precision:
        return FAST[self.layer.key]

    @variant(max_rel_err=STOCK_LIMIT, expensive=ON_A_SIMULATOR)
    def stock(self, backend: Backend) -> Callable:
        convolve = Spatial(self.layer, self.weights, EXACT, None)
        return lambda x: convolve(FeatureMap(x, self.hw)).tensor

    @variant(max_rel_err=LIMIT, expensive=ON_A_SIMULATOR)
    def plain(self, backend: Backend) -> Callable:
        """ttnn's convolution with the same types, sharded in L1, and with the largest blocks that fit there."""
        convolve = Spatial(self.layer, self.weights, self.precision, self.tiling)
        return lambda x: convolve(FeatureMap(x, self.hw)).tensor

    @variant(max_rel_err=LIMIT, programs=3, faster=ONLY_A_CARD_CAN_TELL)
    def kernel(self, backend: Backend) -> Callable:
        return InTiles(convolutions.convolution(self.weights, self.layer.activation, self.precision), self.hw)


class Upsampling(Case):
    """A decoder block up to its first GELU, on random bf16 maps. The probe `fold` has its unfolded form."""

    timed = ONLY_ON_A_DEVICE

    def __init__(
        self, context: Context, block: Block, hw: tuple[int, int], smallest: bool = False, is_drawn: bool = False
    ) -> None:
        self.context = context
        self.block = folded_part(block)
        self.hw = hw
        self.output_hw = size_after([block], hw)
        self.smallest = smallest
        self.is_drawn = is_drawn
        self.expensive = not (smallest or is_drawn)
        self.tiling = tiling_of(block.layers["conv0"].key, self.precision)  # of `plain`
        self.id = f"{block.name}_c{block.layers['upsample'].shape[0]}_{block.layers['conv0'].outputs}_{hw[0]}x{hw[1]}"

    @property
    def weights(self) -> Weights:
        if not self.is_drawn:
            return self.context.weights
        return {layer.key: random_weights(self.context, layer) for layer in self.block.layers.values()}

    @property
    def precision(self) -> Precision:
        return FAST[self.block.layers["conv0"].key]

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        assert self.output_hw
        layers = self.block.layers
        maps = [random_map(rng, self.hw, layers["upsample"].shape[0])]
        if "skip" in layers:
            maps.append(random_map(rng, self.output_hw, layers["skip"].shape[1]))
        return maps

    def reference(self, x: np.ndarray, skip: np.ndarray | None = None) -> np.ndarray:
        assert self.output_hw
        skip_link = None if skip is None else from_rows(skip, self.output_hw)
        return to_rows(SceneSeg(self.weights).block(self.block, from_rows(x, self.hw), skip_link))

    @variant(max_rel_err=STOCK_LIMIT, expensive=ON_A_SIMULATOR)
    def stock(self, backend: Backend) -> Callable:
        """The three layers apart, in float32."""
        layers = {
            role: stock_layer(layer, self.weights[layer.key], EXACT, "dram", None)
            for role, layer in self.block.layers.items()
        }

        def unfolded(x: FeatureMap, skip: FeatureMap | None) -> FeatureMap:
            large = layers["upsample"](x)
            if skip:
                large = FeatureMap(backend.add(large.tensor, layers["skip"](skip).tensor), large.hw)
            return layers["conv0"](large)

        return self._on_maps(unfolded)

    @variant(max_rel_err=LIMIT, expensive=ON_A_SIMULATOR, has_kernels=True)
    def plain(self, backend: Backend) -> Callable:
        """The same fold on ttnn's convolutions, with the same types, in L1. A program of ours interleaves them."""
        of_map = self.precision
        of_skip = replace(of_map, weights="bfloat16")  # as in our kernel
        skip_tiling = tiling_of(self.block.layers["skip"].key, of_map) if self.block.skip else None
        folded = fold_of(self.block, self.weights)
        return self._on_maps(FoldedUpsampling(folded, of_map, of_skip, self.tiling, skip_tiling))

    @variant(max_rel_err=LIMIT, faster=ONLY_A_CARD_CAN_TELL)
    def kernel(self, backend: Backend) -> Callable:
        return InTiles(convolutions.upsampling(fold_of(self.block, self.weights), self.precision), self.hw)

    def _on_maps(self, upsample: Callable[[FeatureMap, FeatureMap | None], FeatureMap]) -> Callable:
        def call(x: Tensor, skip: Tensor | None = None) -> Tensor:
            assert self.output_hw
            return upsample(FeatureMap(x, self.hw), None if skip is None else FeatureMap(skip, self.output_hw)).tensor

        return call


class InTiles:
    """Runs the kernel on tiled maps."""

    def __init__(self, kernel: convolutions.ConvolutionKernel, hw: tuple[int, int]) -> None:
        self.kernel = kernel
        self._hw = hw

    def __call__(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        height, width = self._hw
        skip_link = None if skip is None else as_planes(FeatureMap(skip, (2 * height, 2 * width)), step=2)
        return as_tiles(self.kernel(as_planes(FeatureMap(x, self._hw)), skip_link), "dram").tensor
