"""Gives the reference network's own activations, which the probes use as inputs and as right answers."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from tt_sceneseg.host.samples import Sample
from tt_sceneseg.probes import Context
from tt_sceneseg.reference.config import Block, blocks_before
from tt_sceneseg.reference.network import SceneSeg, normalise

FOLDED_ROLES = ("upsample", "skip", "conv0")  # the layers of a decoder block that the fold makes one


def to_rows(image: torch.Tensor) -> np.ndarray:
    """Turn torch's (1, C, H, W) into the backends' (1, 1, H * W, C)."""
    channels = image.shape[1]
    # Without the copy, every later pass of numpy's over the array would jump about in memory.
    pixels = image.permute(0, 2, 3, 1).contiguous()
    return pixels.reshape(1, 1, -1, channels).numpy()


def from_rows(rows: np.ndarray, hw: Sequence[int]) -> torch.Tensor:
    """Turn the backends' (1, 1, N * H * W, C) into torch's (N, C, H, W), in float64."""
    channels = rows.shape[-1]
    pixels = torch.tensor(rows).reshape(-1, *hw, channels)
    return pixels.permute(0, 3, 1, 2).contiguous().double()


def reference_rows(context: Context, frame: np.ndarray, order: str, blocks: Sequence[Block]) -> np.ndarray:
    """Run the first blocks of the network in float64 on uint8 row pages, and give the last one's output."""
    height = frame.shape[2]
    image = normalise(frame.reshape(height, -1, 3), order)
    outputs = SceneSeg(context.weights).outputs(image, blocks)
    return to_rows(outputs[blocks[-1].name])


def block_inputs(context: Context, sample: Sample, block: Block) -> list[torch.Tensor]:
    """Give what the float32 reference feeds a block: the output before it, and that of its skip link if it has one."""
    outputs = _float32_outputs(context.weights_path, sample.sha256, context.order)
    network = SceneSeg(context.weights)
    x = normalise(sample.image.pixels, context.order).float()
    for earlier in blocks_before(block):
        if earlier.name not in outputs:
            skip = outputs[earlier.skip] if earlier.skip else None
            outputs[earlier.name] = network.block(earlier, x, skip)
        x = outputs[earlier.name]
    if block.skip:
        return [x, outputs[block.skip]]
    return [x]


@lru_cache(maxsize=1)
def _float32_outputs(weights_path: Path, sample_hash: str, order: str) -> dict[str, torch.Tensor]:
    """Give the dictionary in which the blocks' outputs for the latest sample are kept, so that each is made once."""
    return {}


def folded_part(block: Block) -> Block:
    """Cut a decoder block off after its first GELU."""
    layers = {role: layer for role, layer in block.layers.items() if role in FOLDED_ROLES}
    return replace(block, layers=layers)


class DecoderReference:
    """Computes decoder blocks in float64, and hands the first part of each on from one probe to the next.

    The probe `fold` needs a block's output at its first GELU. The probe `blocks` needs the block's last output for the
    same inputs, and two thirds of that work lies before the first GELU.
    """

    def __init__(self) -> None:
        # By a block's name: the digest of the weights and inputs, and the output at the first GELU.
        self._kept: dict[str, tuple[bytes, torch.Tensor]] = {}

    def first_part(self, context: Context, block: Block, maps: Sequence[torch.Tensor]) -> torch.Tensor:
        """Compute the block up to its first GELU, and keep the result until `whole` asks for it."""
        output = SceneSeg(context.weights).block(folded_part(block), *maps)
        self._kept[block.name] = (self._digest(context, maps), output)
        return output

    def whole(self, context: Context, block: Block, maps: Sequence[torch.Tensor]) -> torch.Tensor:
        """Compute the whole block. It starts from the kept first part if that is of these weights and inputs."""
        network = SceneSeg(context.weights)
        digest, x = self._kept.pop(block.name, (None, None))
        if x is None or digest != self._digest(context, maps):
            return network.block(block, *maps)
        for role, layer in block.layers.items():
            if role not in FOLDED_ROLES:
                x = network.layer(layer, x)
        return x

    @staticmethod
    def _digest(context: Context, maps: Sequence[torch.Tensor]) -> bytes:
        digest = hashlib.sha256(bytes(context.weights_path))
        for feature_map in maps:
            digest.update(str(feature_map.shape).encode())
            digest.update(feature_map.numpy().data)
        return digest.digest()


DECODER_REFERENCE = DecoderReference()
