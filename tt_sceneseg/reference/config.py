"""SceneSeg's architecture as data: an EfficientNet-B0 encoder, a context block and five decoder steps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np

from tt_sceneseg.system.errors import InputError

ChannelOrder = Literal["bgr", "rgb"]

INPUT_HW = (320, 640)
CONTEXT_HW = (10, 20)
CLASSES = ("background", "foreground", "road")
PUBLISHED = "SceneSeg_FP32.onnx"
STEM_KEY = "stem"
BATCH_NORM_EPS = 1e-5
SHIPPED_SAMPLE = Path(__file__).parent.parent / "samples" / "highway_normal_1.png"


def channel_statistics(order: str) -> tuple[np.ndarray, np.ndarray]:
    """ImageNet's mean and deviation on a scale of 0 to 1, in the order in which the planes are fed."""
    if order not in ("bgr", "rgb"):
        raise InputError(f"the channel order must be 'bgr' or 'rgb', not {order!r}")
    step = 1 if order == "rgb" else -1
    return np.array([0.485, 0.456, 0.406][::step]), np.array([0.229, 0.224, 0.225][::step])


@dataclass(frozen=True)
class Layer:
    """A layer that has weights."""

    key: str
    kind: Literal["conv", "upsample", "linear"]
    shape: tuple[int, ...]  # of the weight, as torch stores it
    module: str  # its name in Autoware's state dict
    norm: str | None = None  # the name of the BatchNorm behind it
    activation: str | None = None
    stride: int = 1
    groups: int = 1

    @property
    def outputs(self) -> int:
        return self.shape[1 if self.kind == "upsample" else 0]

    def output_hw(self, hw: tuple[int, int]) -> tuple[int, int]:
        scale = self.stride if self.kind == "upsample" else 1 / self.stride
        return math.ceil(hw[0] * scale), math.ceil(hw[1] * scale)


@dataclass(frozen=True)
class Block:
    """A step of the network. It reads the output of the block before it, and that of `skip`."""

    name: str
    kind: Literal["conv", "mbconv", "context", "decoder"]
    layers: dict[str, Layer]  # by role, in the order in which they run
    stage: str
    residual: bool = False
    skip: str | None = None


def _encoder_conv(key: str, module: str, shape: tuple[int, ...], act: str | None, stride: int = 1) -> Layer:
    groups = shape[0] if shape[1] == 1 else 1
    return Layer(key, "conv", shape, f"{module}.0", f"{module}.1", act, stride, groups)


def _encoder() -> Iterator[Block]:
    root = "Backbone.encoder"
    yield Block(STEM_KEY, "conv", {"conv": _encoder_conv(STEM_KEY, f"{root}.0", (32, 3, 3, 3), "silu", 2)}, "stage0")
    # expansion, kernel, stride, channels, blocks
    stages = [(1, 3, 1, 16, 1), (6, 3, 2, 24, 2), (6, 5, 2, 40, 2), (6, 3, 2, 80, 3)]
    stages += [(6, 5, 1, 112, 3), (6, 5, 2, 192, 4), (6, 3, 1, 320, 1)]
    narrow, count = 32, 0
    for stage, (expansion, kernel, first_stride, out, repeats) in enumerate(stages, 1):
        for repeat in range(repeats):
            name, wide, squeeze = f"mbconv{count:02d}", narrow * expansion, narrow // 4
            stride = first_stride if repeat == 0 else 1
            modules = (f"{root}.{stage}.{repeat}.block.{index}" for index in range(4))
            layers = []
            if expansion > 1:
                layers.append(_encoder_conv(f"{name}.expand", next(modules), (wide, narrow, 1, 1), "silu"))
            layers.append(_encoder_conv(f"{name}.depthwise", next(modules), (wide, 1, kernel, kernel), "silu", stride))
            se = next(modules)
            layers.append(Layer(f"{name}.fc1", "conv", (squeeze, wide, 1, 1), f"{se}.fc1", activation="silu"))
            layers.append(Layer(f"{name}.fc2", "conv", (wide, squeeze, 1, 1), f"{se}.fc2", activation="sigmoid"))
            layers.append(_encoder_conv(f"{name}.project", next(modules), (out, wide, 1, 1), None))
            yield Block(name, "mbconv", _by_role(layers), f"stage{stage}", residual=repeat > 0)
            narrow, count = out, count + 1
    yield Block("top", "conv", {"conv": _encoder_conv("top", f"{root}.8", (1280, 320, 1, 1), "silu")}, "stage8")


def _context() -> Block:
    module = "SceneContext.context_layer"
    layers = [
        Layer(f"context.fc{index}", "linear", shape, f"{module}_{index}", activation=act)
        for index, (shape, act) in enumerate([((800, 1280), "gelu"), ((800, 800), "gelu"), ((200, 800), "sigmoid")])
    ]
    layers += [
        Layer(f"context.conv{index}", "conv", (*shape, 3, 3), f"{module}_{index + 3}", activation="gelu")
        for index, shape in enumerate([(128, 1), (256, 128), (512, 256), (1280, 512)])
    ]
    return Block("context", "context", _by_role(layers), "context")


def _decoder() -> Iterator[Block]:
    # the block that is added in, its channels, and the channels through the step
    steps = [("mbconv07", 80, (1280, 768, 768)), ("mbconv04", 40, (768, 512, 512)), ("mbconv02", 24, (512, 512, 256))]
    for step, (skip, skipped, widths) in enumerate(
        [*steps, (STEM_KEY, 32, (256, 256, 128)), ("", 0, (128, 128, 64, 3))]
    ):
        name, root, wide = f"decoder{step}", "SceneNeck" if step < 3 else "SceneSegHead", widths[0]
        layers = [Layer(f"{name}.upsample", "upsample", (wide, wide, 2, 2), f"{root}.upsample_layer_{step}", stride=2)]
        if skip:
            layers.append(Layer(f"{name}.skip", "conv", (wide, skipped, 1, 1), f"{root}.skip_link_layer_{step}"))
        for index, out in enumerate(widths[1:]):
            module, act = f"{root}.decode_layer_{2 * step + index}", "gelu" if index < 2 else None
            layers.append(Layer(f"{name}.conv{index}", "conv", (out, widths[index], 3, 3), module, activation=act))
        yield Block(name, "decoder", _by_role(layers), name, skip=skip or None)


def _by_role(layers: list[Layer]) -> dict[str, Layer]:
    return {layer.key.rpartition(".")[2]: layer for layer in layers}


def size_after(blocks: Sequence[Block], hw: tuple[int, int]) -> tuple[int, int]:
    for layer in (layer for block in blocks for layer in block.layers.values()):
        hw = layer.output_hw(hw)
    return hw


def blocks_before(block: Block) -> tuple[Block, ...]:
    return BLOCKS[: [each.name for each in BLOCKS].index(block.name)]


def stages_of(blocks: Sequence[Block]) -> list[list[str]]:
    return [[block.name for block in group] for _, group in groupby(blocks, lambda block: block.stage)]


ENCODER = tuple(_encoder())
BLOCKS = (*ENCODER, _context(), *_decoder())
LAYERS = {layer.key: layer for block in BLOCKS for layer in block.layers.values()}
