"""Computes SceneSeg in plain torch, NCHW, in float32 or float64.

This is the oracle, so it has no code in common with the backends.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F

from tt_sceneseg.reference.config import BLOCKS, CONTEXT_HW, Block, Layer, channel_statistics
from tt_sceneseg.reference.parameters import Weights

ACTIVATIONS: dict[str | None, Callable[[torch.Tensor], torch.Tensor]] = {
    None: lambda x: x,
    "silu": F.silu,
    "gelu": F.gelu,
    "sigmoid": torch.sigmoid,
}
PIXEL_AXES = (2, 3)


def normalise(pixels: np.ndarray, order: str) -> torch.Tensor:
    """Return the network's float64 input for uint8 pixels of shape (H, W, 3) that are already in `order`."""
    mean, deviation = channel_statistics(order)
    normalised = torch.from_numpy((pixels / 255 - mean) / deviation)
    return normalised.permute(2, 0, 1)[None].contiguous()


@torch.no_grad()
def classes_in_float32(weights: Weights, pixels: np.ndarray, order: str) -> np.ndarray:
    """Return the class of each of a prepared frame's pixels, as uint8."""
    logits = SceneSeg(weights)(normalise(pixels, order).float())
    return logits[0].argmax(0).numpy().astype(np.uint8)


class SceneSeg(torch.nn.Module):
    """The whole network, which computes in the dtype of its input."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.outputs(image)[BLOCKS[-1].name]

    def outputs(self, x: torch.Tensor, blocks: Sequence[Block] = BLOCKS) -> dict[str, torch.Tensor]:
        """Run the blocks one after the other, and return the output of each by its name."""
        outputs: dict[str, torch.Tensor] = {}
        for block in blocks:
            skip = outputs[block.skip] if block.skip else None
            x = self.block(block, x, skip)
            outputs[block.name] = x
        return outputs

    def block(self, block: Block, x: torch.Tensor, skip: torch.Tensor | None = None) -> torch.Tensor:
        """Run one block. `skip` is the output of the encoder block that a decoder block adds in."""
        if block.kind == "mbconv":
            return self._mbconv(block, x)
        if block.kind == "context":
            return self._context(block, x)
        if block.kind == "decoder":
            return self._decoder(block, x, skip)
        return self._chain(block, "conv", x)

    def widen(self, block: Block, x: torch.Tensor) -> torch.Tensor:
        """Run the part of an encoder block that comes before its squeeze and excitation."""
        expanded = self._chain(block, "expand", x)
        return self._chain(block, "depthwise", expanded)

    def layer(self, layer: Layer, x: torch.Tensor) -> torch.Tensor:
        """Run a layer with its activation."""
        return ACTIVATIONS[layer.activation](self.affine(layer, x))

    def affine(self, layer: Layer, x: torch.Tensor) -> torch.Tensor:
        """Run a layer without its activation."""
        weight, bias = (torch.from_numpy(array).to(x.dtype) for array in self.weights[layer.key])
        if layer.kind == "linear":
            return F.linear(x, weight, bias)
        if layer.kind == "upsample":
            return F.conv_transpose2d(x, weight, bias, stride=2)
        kernel = layer.shape[-1]
        is_dense_3x3 = kernel == 3 and layer.stride == 1 and layer.groups == 1
        if is_dense_3x3 and x.dtype == torch.float64:
            return _conv_by_taps(x, weight, bias)
        return F.conv2d(x, weight, bias, layer.stride, padding=kernel // 2, groups=layer.groups)

    def _mbconv(self, block: Block, x: torch.Tensor) -> torch.Tensor:
        wide = self.widen(block, x)
        gate = self._chain(block, "fc", wide.mean(PIXEL_AXES, keepdim=True))
        narrow = self.layer(block.layers["project"], wide * gate)
        return x + narrow if block.residual else narrow

    def _context(self, block: Block, x: torch.Tensor) -> torch.Tensor:
        features = self._chain(block, "fc", x.mean(PIXEL_AXES))
        attention = self._chain(block, "conv", features.reshape(1, 1, *CONTEXT_HW))
        return attention * x + x

    def _decoder(self, block: Block, x: torch.Tensor, skip: torch.Tensor | None) -> torch.Tensor:
        x = self.layer(block.layers["upsample"], x)
        if skip is not None:
            x = x + self.layer(block.layers["skip"], skip)
        return self._chain(block, "conv", x)

    def _chain(self, block: Block, role: str, x: torch.Tensor) -> torch.Tensor:
        """Run a block's layers of one role, one after the other."""
        for layer in block.layers_of(role):
            x = self.layer(layer, x)
        return x


def _conv_by_taps(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """Compute a 3 x 3 convolution of one image as nine matrix products.

    In float64 torch would build the whole patch matrix, which is 2 GB for the last layers. In the flattened, padded
    image a tap is a shift. That makes two spare columns of output, which are dropped.
    """
    height, width = x.shape[2:]
    pitch = width + 2
    padded = F.pad(x, (1, 1, 1, 2))  # the last tap's shift reaches into a second row below
    (flat,) = padded.flatten(2)
    y = bias[:, None].repeat(1, height * pitch)
    for row, column in product(range(3), range(3)):
        shift = row * pitch + column
        y.addmm_(weight[:, :, row, column].contiguous(), flat[:, shift : shift + height * pitch])
    return y.reshape(1, -1, height, pitch)[..., :width].contiguous()
