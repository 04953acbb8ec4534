"""Describes SceneSeg's architecture as data: an EfficientNet-B0 encoder, a context block and five decoder blocks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby, pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from tt_sceneseg.system.errors import InputError

ChannelOrder = Literal["bgr", "rgb"]

INPUT_HW = (320, 640)
CONTEXT_HW = (10, 20)
CLASSES = ("background", "foreground", "road")
PUBLISHED = "SceneSeg_FP32.onnx"  # the name of Autoware's file of the trained weights
STEM_KEY = "stem"
BATCH_NORM_EPS = 1e-5
SHIPPED_SAMPLE = Path(__file__).parent.parent / "samples" / "highway_normal_1.png"
IMAGENET_MEAN_RGB = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION_RGB = (0.229, 0.224, 0.225)


def require_channel_order(order: str) -> None:
    if order not in ("bgr", "rgb"):
        raise InputError(f"the channel order must be 'bgr' or 'rgb', not {order!r}")


def channel_statistics(order: str) -> tuple[np.ndarray, np.ndarray]:
    """Return ImageNet's mean and deviation on a scale of 0 to 1, in the order in which the planes are fed."""
    require_channel_order(order)
    if order == "rgb":
        return np.array(IMAGENET_MEAN_RGB), np.array(IMAGENET_DEVIATION_RGB)
    return np.array(IMAGENET_MEAN_RGB[::-1]), np.array(IMAGENET_DEVIATION_RGB[::-1])


@dataclass(frozen=True)
class Layer:
    """A layer that has weights."""

    key: str  # its block's name and its role there, such as "mbconv03.expand"
    kind: Literal["conv", "upsample", "linear"]
    shape: tuple[int, ...]  # of the weight, as torch stores it
    module: str  # its name in Autoware's state dict
    norm: str | None = None  # the name of the BatchNorm behind it
    activation: str | None = None
    stride: int = 1
    groups: int = 1

    @property
    def output_axis(self) -> int:
        """The axis of the weight that has the output channels. torch stores a transposed convolution's second."""
        return 1 if self.kind == "upsample" else 0

    @property
    def outputs(self) -> int:
        return self.shape[self.output_axis]

    def output_hw(self, hw: tuple[int, int]) -> tuple[int, int]:
        height, width = hw
        scale = self.stride if self.kind == "upsample" else 1 / self.stride
        return math.ceil(height * scale), math.ceil(width * scale)


@dataclass(frozen=True)
class Block:
    """A part of the network that reads the output of the block before it, and that of the block `skip`."""

    name: str
    kind: Literal["conv", "mbconv", "context", "decoder"]
    layers: dict[str, Layer]  # by role, in the order in which they run
    group: str  # EfficientNet's group of blocks; outside the encoder each block is a group of its own
    residual: bool = False
    skip: str | None = None

    def layers_of(self, role: str) -> list[Layer]:
        """Return the layers whose role starts with this word: "fc" gives fc1 and fc2. There may be none."""
        return [layer for name, layer in self.layers.items() if name.startswith(role)]


class _EncoderGroup(NamedTuple):
    """A row of EfficientNet-B0's table."""

    blocks: int
    expansion: int
    kernel: int
    first_stride: int
    channels: int


class _DecoderBlock(NamedTuple):
    """A decoder block doubles the size, adds in an encoder block's output, and runs 3 x 3 convolutions."""

    module: str
    channels: tuple[int, ...]  # of its input, and after each convolution
    skip: str | None = None
    skip_channels: int = 0


_ENCODER_MODULE = "Backbone.encoder"
_STEM_CHANNELS = 32
_TOP_CHANNELS = 1280
_SQUEEZE_RATIO = 4  # of a block's input channels to those inside its squeeze and excitation
_ENCODER_GROUPS = (
    _EncoderGroup(blocks=1, expansion=1, kernel=3, first_stride=1, channels=16),
    _EncoderGroup(blocks=2, expansion=6, kernel=3, first_stride=2, channels=24),
    _EncoderGroup(blocks=2, expansion=6, kernel=5, first_stride=2, channels=40),
    _EncoderGroup(blocks=3, expansion=6, kernel=3, first_stride=2, channels=80),
    _EncoderGroup(blocks=3, expansion=6, kernel=5, first_stride=1, channels=112),
    _EncoderGroup(blocks=4, expansion=6, kernel=5, first_stride=2, channels=192),
    _EncoderGroup(blocks=1, expansion=6, kernel=3, first_stride=1, channels=320),
)
_CONTEXT_FEATURES = (_TOP_CHANNELS, 800, 800, math.prod(CONTEXT_HW))
_CONTEXT_ACTIVATIONS = ("gelu", "gelu", "sigmoid")
_CONTEXT_CHANNELS = (1, 128, 256, 512, _TOP_CHANNELS)
_DECODER_BLOCKS = (
    _DecoderBlock("SceneNeck", (_TOP_CHANNELS, 768, 768), skip="mbconv07", skip_channels=80),
    _DecoderBlock("SceneNeck", (768, 512, 512), skip="mbconv04", skip_channels=40),
    _DecoderBlock("SceneNeck", (512, 512, 256), skip="mbconv02", skip_channels=24),
    _DecoderBlock("SceneSegHead", (256, 256, 128), skip=STEM_KEY, skip_channels=_STEM_CHANNELS),
    _DecoderBlock("SceneSegHead", (128, 128, 64, len(CLASSES))),
)
_CONVS_OF_A_DECODER_BLOCK = 2  # the last block has one more, which gives the logits and has no activation


def _encoder() -> Iterator[Block]:
    stem = _conv_with_norm(STEM_KEY, f"{_ENCODER_MODULE}.0", (_STEM_CHANNELS, 3, 3, 3), "silu", stride=2)
    yield Block(STEM_KEY, "conv", {"conv": stem}, "group0")

    channels = _STEM_CHANNELS
    block_numbers = count()
    for group_number, group in enumerate(_ENCODER_GROUPS, start=1):
        for place in range(group.blocks):
            name = f"mbconv{next(block_numbers):02d}"
            module = f"{_ENCODER_MODULE}.{group_number}.{place}"
            stride = group.first_stride if place == 0 else 1
            layers = _mbconv_layers(name, module, group, channels, stride)
            yield Block(name, "mbconv", _by_role(layers), f"group{group_number}", residual=place > 0)
            channels = group.channels

    top_number = len(_ENCODER_GROUPS) + 1
    top = _conv_with_norm("top", f"{_ENCODER_MODULE}.{top_number}", (_TOP_CHANNELS, channels, 1, 1), "silu")
    yield Block("top", "conv", {"conv": top}, f"group{top_number}")


def _mbconv_layers(name: str, module: str, group: _EncoderGroup, inputs: int, stride: int) -> Iterator[Layer]:
    """Yield the layers of an encoder block. It widens, filters each channel, gates the channels and narrows again."""
    wide = inputs * group.expansion
    squeezed = inputs // _SQUEEZE_RATIO
    parts = (f"{module}.block.{index}" for index in count())  # torchvision numbers only the parts that a block has
    if group.expansion > 1:
        yield _conv_with_norm(f"{name}.expand", next(parts), (wide, inputs, 1, 1), "silu")
    yield _conv_with_norm(f"{name}.depthwise", next(parts), (wide, 1, group.kernel, group.kernel), "silu", stride)
    gate = next(parts)
    yield Layer(f"{name}.fc1", "conv", (squeezed, wide, 1, 1), f"{gate}.fc1", activation="silu")
    yield Layer(f"{name}.fc2", "conv", (wide, squeezed, 1, 1), f"{gate}.fc2", activation="sigmoid")
    yield _conv_with_norm(f"{name}.project", next(parts), (group.channels, wide, 1, 1), None)


def _conv_with_norm(key: str, module: str, shape: tuple[int, ...], activation: str | None, stride: int = 1) -> Layer:
    outputs, inputs_of_a_filter = shape[:2]
    groups = outputs if inputs_of_a_filter == 1 else 1
    return Layer(key, "conv", shape, f"{module}.0", f"{module}.1", activation, stride, groups)


def _context() -> Block:
    """Return the context block. Linear layers make a small map of the channels' means, and convolutions widen it."""
    modules = (f"SceneContext.context_layer_{index}" for index in count())
    layers = []
    for index, (inputs, outputs) in enumerate(pairwise(_CONTEXT_FEATURES)):
        activation = _CONTEXT_ACTIVATIONS[index]
        layers.append(Layer(f"context.fc{index}", "linear", (outputs, inputs), next(modules), activation=activation))
    for index, (inputs, outputs) in enumerate(pairwise(_CONTEXT_CHANNELS)):
        layers.append(Layer(f"context.conv{index}", "conv", (outputs, inputs, 3, 3), next(modules), activation="gelu"))
    return Block("context", "context", _by_role(layers), "context")


def _decoder() -> Iterator[Block]:
    for number, block in enumerate(_DECODER_BLOCKS):
        name = f"decoder{number}"
        yield Block(name, "decoder", _by_role(_decoder_layers(name, number, block)), name, skip=block.skip)


def _decoder_layers(name: str, number: int, block: _DecoderBlock) -> Iterator[Layer]:
    wide = block.channels[0]
    yield Layer(f"{name}.upsample", "upsample", (wide, wide, 2, 2), f"{block.module}.upsample_layer_{number}", stride=2)
    if block.skip:
        yield Layer(
            f"{name}.skip", "conv", (wide, block.skip_channels, 1, 1), f"{block.module}.skip_link_layer_{number}"
        )
    for index, (inputs, outputs) in enumerate(pairwise(block.channels)):
        module = f"{block.module}.decode_layer_{_CONVS_OF_A_DECODER_BLOCK * number + index}"
        activation = "gelu" if index < _CONVS_OF_A_DECODER_BLOCK else None
        yield Layer(f"{name}.conv{index}", "conv", (outputs, inputs, 3, 3), module, activation=activation)


def _by_role(layers: Iterable[Layer]) -> dict[str, Layer]:
    return {layer.key.rpartition(".")[2]: layer for layer in layers}


def size_after(blocks: Sequence[Block], hw: tuple[int, int]) -> tuple[int, int]:
    """Return the height and width that these blocks make of an input of the size `hw`."""
    for block in blocks:
        for layer in block.layers.values():
            hw = layer.output_hw(hw)
    return hw


def blocks_before(block: Block) -> tuple[Block, ...]:
    names = [other.name for other in BLOCKS]
    return BLOCKS[: names.index(block.name)]


def groups_of(blocks: Sequence[Block]) -> list[list[str]]:
    """Return the names of these blocks, in one list for each group."""
    return [[block.name for block in members] for _group, members in groupby(blocks, lambda block: block.group)]


ENCODER = tuple(_encoder())
BLOCKS = (*ENCODER, _context(), *_decoder())
LAYERS = {layer.key: layer for block in BLOCKS for layer in block.layers.values()}
