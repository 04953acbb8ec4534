"""SceneSeg in plain torch, NCHW, in float32 or float64. It is the oracle, and shares no code with the backends."""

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


def normalise(pixels: np.ndarray, order: str) -> torch.Tensor:
    """The network's float64 input for uint8 pixels of shape (H, W, 3) that are already in `order`."""
    mean, deviation = channel_statistics(order)
    return torch.from_numpy((pixels / 255 - mean) / deviation).permute(2, 0, 1)[None].contiguous()


class SceneSeg(torch.nn.Module):
    """Computes in the dtype of its input."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.outputs(image)[BLOCKS[-1].name]

    def outputs(self, x: torch.Tensor, blocks: Sequence[Block] = BLOCKS) -> dict[str, torch.Tensor]:
        """The output of each block, by name."""
        outputs: dict[str, torch.Tensor] = {}
        for block in blocks:
            x = outputs[block.name] = self.block(block, x, outputs[block.skip] if block.skip else None)
        return outputs

    def block(self, block: Block, x: torch.Tensor, skip: torch.Tensor | None = None) -> torch.Tensor:
        layers = block.layers
        if block.kind == "mbconv":
            y = self.widen(block, x)
            y = y * self.layer(layers["fc2"], self.layer(layers["fc1"], y.mean((2, 3), keepdim=True)))
            y = self.layer(layers["project"], y)
            return x + y if block.residual else y
        if block.kind == "context":
            y = self._chain(block, "fc", x.mean((2, 3))).reshape(1, 1, *CONTEXT_HW)
            return self._chain(block, "conv", y) * x + x
        if block.kind == "decoder":
            x = self.layer(layers["upsample"], x)
            if skip is not None:
                x = x + self.layer(layers["skip"], skip)
        return self._chain(block, "conv", x)

    def widen(self, block: Block, x: torch.Tensor) -> torch.Tensor:
        """The part of an encoder block before its squeeze and excitation."""
        return self._chain(block, "depthwise", self._chain(block, "expand", x))

    def layer(self, layer: Layer, x: torch.Tensor) -> torch.Tensor:
        return ACTIVATIONS[layer.activation](self.affine(layer, x))

    def affine(self, layer: Layer, x: torch.Tensor) -> torch.Tensor:
        weight, bias = (torch.from_numpy(part).to(x.dtype) for part in self.weights[layer.key])
        if layer.kind == "linear":
            return F.linear(x, weight, bias)
        if layer.kind == "upsample":
            return F.conv_transpose2d(x, weight, bias, stride=2)
        pad = layer.shape[-1] // 2
        if x.dtype == torch.float64 and pad == layer.stride == layer.groups == 1:
            return _by_taps(x, weight, bias)
        return F.conv2d(x, weight, bias, layer.stride, pad, groups=layer.groups)

    def _chain(self, block: Block, role: str, x: torch.Tensor) -> torch.Tensor:
        for name, layer in block.layers.items():
            if name.startswith(role):
                x = self.layer(layer, x)
        return x


def _by_taps(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """A 3 x 3 convolution of one image. In float64 torch builds the whole patch matrix: 2 GB for the last layers.

    In the flattened, padded image a tap is a shift. That makes two spare columns of output, which are dropped.
    """
    height, pitch = x.shape[2], x.shape[3] + 2
    (flat,) = F.pad(x, (1, 1, 1, 2)).flatten(2)
    y = bias[:, None].repeat(1, height * pitch)
    for row, column in product(range(3), range(3)):
        shift = row * pitch + column
        y.addmm_(weight[:, :, row, column].contiguous(), flat[:, shift : shift + height * pitch])
    return y.reshape(1, -1, height, pitch)[..., :-2].contiguous()
