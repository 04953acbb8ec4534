"""The reference network's own activations for a sample, as inputs and answers for the probes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from tt_sceneseg.host.samples import Sample
from tt_sceneseg.probes.context import Context
from tt_sceneseg.reference.config import Block, blocks_before
from tt_sceneseg.reference.network import SceneSeg, normalise

_latest: dict[tuple[Path, str, str], dict[str, torch.Tensor]] = {}


def to_rows(image: torch.Tensor) -> np.ndarray:
    """(1, C, H, W) as the backends' (1, 1, H * W, C)."""
    return image.permute(0, 2, 3, 1).reshape(1, 1, -1, image.shape[1]).numpy()


def from_rows(rows: np.ndarray, hw: Sequence[int]) -> torch.Tensor:
    return torch.from_numpy(rows.astype(np.float64)).reshape(-1, *hw, rows.shape[-1]).permute(0, 3, 1, 2).contiguous()


def reference_rows(context: Context, frame: np.ndarray, order: str, blocks: Sequence[Block]) -> np.ndarray:
    """The float64 output of the first blocks of the network, for uint8 row pages."""
    image = normalise(frame.reshape(frame.shape[2], -1, 3), order)
    return to_rows(SceneSeg(context.weights).outputs(image, blocks)[blocks[-1].name])


def block_inputs(context: Context, sample: Sample, block: Block) -> list[torch.Tensor]:
    """What the float32 reference feeds a block: the output before it, and that of its skip link if it has one."""
    key = (context.weights_path, sample.sha256, context.order)
    if key not in _latest:
        _latest.clear()
        _latest[key] = {}
    outputs, network = _latest[key], SceneSeg(context.weights)
    x = normalise(sample.image.pixels, context.order).float()
    for earlier in blocks_before(block):
        if earlier.name not in outputs:
            outputs[earlier.name] = network.block(earlier, x, outputs.get(earlier.skip or ""))
        x = outputs[earlier.name]
    return [x, outputs[block.skip]] if block.skip else [x]
