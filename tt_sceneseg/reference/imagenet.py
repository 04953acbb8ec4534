"""Reads timm's EfficientNet-B0, which was trained on ImageNet and has the architecture of SceneSeg's encoder.

It is not SceneSeg's own encoder. But its weights and activations have the spread that training gives, which is what
decides how few bits a layer can do with.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from tt_sceneseg.reference.config import BATCH_NORM_EPS, ENCODER, STEM_KEY, Block
from tt_sceneseg.reference.parameters import BatchNorm, LayerWeights, Weights, fold_batch_norm
from tt_sceneseg.reference.state_dict import NORM_TENSORS

REPO = "timm/efficientnet_b0.ra_in1k"
REVISION = "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"
FILE = "model.safetensors"

# timm's names of a block's convolutions by their roles, each with the BatchNorm behind it if it has one.
Modules = dict[str, tuple[str, str | None]]
GATE_MODULES: Modules = {"fc1": ("se.conv_reduce", None), "fc2": ("se.conv_expand", None)}
MODULES_WITH_EXPANSION: Modules = {
    "expand": ("conv_pw", "bn1"),
    "depthwise": ("conv_dw", "bn2"),
    **GATE_MODULES,
    "project": ("conv_pwl", "bn3"),
}
MODULES_WITHOUT_EXPANSION: Modules = {"depthwise": ("conv_dw", "bn1"), **GATE_MODULES, "project": ("conv_pw", "bn2")}


def read_encoder(path: Path) -> Weights:
    """Return the weights of the encoder's layers by our keys, with each BatchNorm folded in."""
    tensors = load_file(path)
    weights = {}
    for key, conv, norm in _modules():
        weight = tensors[f"{conv}.weight"]
        if norm is None:
            weights[key] = LayerWeights(weight, tensors[f"{conv}.bias"])
            continue
        batch_norm = BatchNorm(*(tensors[f"{norm}.{name}"] for name in NORM_TENSORS))
        folded = fold_batch_norm(LayerWeights(weight, np.zeros(len(weight))), batch_norm, BATCH_NORM_EPS)
        weights[key] = LayerWeights(folded.weight.astype(np.float32), folded.bias.astype(np.float32))
    return weights


def read_classifier(path: Path) -> LayerWeights:
    """Return the linear layer that turns the mean of `top` into a score for each of ImageNet's 1,000 classes."""
    tensors = load_file(path)
    return LayerWeights(tensors["classifier.weight"], tensors["classifier.bias"])


def _modules() -> Iterator[tuple[str, str, str | None]]:
    """Yield each layer's key, with timm's names of its convolution and of its BatchNorm."""
    yield STEM_KEY, "conv_stem", "bn1"
    for block in ENCODER[1:-1]:
        prefix = _timms_name(block)
        modules = MODULES_WITH_EXPANSION if "expand" in block.layers else MODULES_WITHOUT_EXPANSION
        for role, (conv, norm) in modules.items():
            yield block.layers[role].key, f"{prefix}.{conv}", norm and f"{prefix}.{norm}"
    yield "top", "conv_head", "bn2"


def _timms_name(block: Block) -> str:
    """timm numbers the groups from 0 and leaves the stem out. Ours start with the stem."""
    group_number = int(block.group.removeprefix("group")) - 1
    members = [other.name for other in ENCODER if other.group == block.group]
    return f"blocks.{group_number}.{members.index(block.name)}"
