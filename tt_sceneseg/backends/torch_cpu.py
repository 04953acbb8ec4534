"""The `cpu` backend: ordinary torch. Its times are the host's, and say nothing about a card."""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tt_sceneseg.backends import torch_soil
from tt_sceneseg.backends.base import EXACT, QUICKEST, Constant, Conv, Fused, Precision
from tt_sceneseg.backends.rounding import Multiply, stored
from tt_sceneseg.backends.torch_trace import TorchTrace
from tt_sceneseg.backends.traces import Trace
from tt_sceneseg.hardware.formats import Dtype, Fidelity, Layout, Memory, Place

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "gelu": F.gelu,
    "relu": F.relu,
    "square": torch.square,
}


class TorchBackend:
    """Runs each op of `Backend` in torch.

    Tiles, cores and L1 do not exist here, so the ops that only concern them return their input.
    """

    on_device: ClassVar[bool] = False
    cores = 0

    def upload(
        self,
        array: np.ndarray,
        dtype: Dtype = "float32",
        layout: Layout = "tile",
        padding: float = 0,
        memory: Place | None = None,
    ) -> Tensor:
        return self.cast(torch.from_numpy(np.array(array, order="C")), dtype)

    def download(self, x: Tensor) -> np.ndarray:
        if x.dtype == torch.bfloat16:
            x = x.float()
        return x.numpy().copy()

    def overwrite(self, x: Tensor, array: np.ndarray) -> None:
        x.copy_(torch.from_numpy(np.array(array)))

    def dtype_of(self, x: Tensor) -> Dtype:
        return cast(Dtype, str(x.dtype).removeprefix("torch."))

    def require(self, x: Tensor, dtype: Dtype, layout: Layout, what: str) -> None:
        wanted = getattr(torch, dtype, torch.float32)  # float32 stands in for bfloat8_b
        if x.dtype != wanted:
            raise ValueError(f"{what} must be {dtype}, not {x.dtype}")

    def soil(self, size: int) -> None:
        torch_soil.soil_free_memory(size)

    def soil_tensor(self, x: Tensor) -> None:
        torch_soil.soil_tensor(x)

    def memory_in_use(self) -> int:
        gc.collect()
        storages = (item.untyped_storage() for item in gc.get_objects() if type(item) is Tensor)
        bytes_by_address = {storage.data_ptr(): storage.nbytes() for storage in storages}  # views count once
        return sum(bytes_by_address.values())

    def trace(self, call: Callable[[], Tensor], calls: int, clocked: bool = False) -> Trace:
        return TorchTrace(call, calls)

    def capture(self, call: Callable[[], Tensor]) -> None:
        return None

    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "TorchBackend":
        return self

    def constant(self, constant: Constant) -> Tensor:
        key = type(self)  # an emulation keeps other values than plain torch does
        if key not in constant.resident:
            if constant.fidelity:
                constant.resident[key] = self.weights(self.upload(constant.array), constant.dtype, constant.fidelity)
            else:
                constant.resident[key] = self.upload(constant.array, constant.dtype)
        return constant.resident[key]

    def weights(self, weights: Tensor, dtype: Dtype, fidelity: Fidelity) -> Tensor:
        """Round weights, whose outputs lie along the last axis, to their format. An emulation overrides this."""
        return stored(weights, dtype).float()

    def affine(self, multiply: Multiply, x: Tensor, weight: Tensor, bias: Tensor | None, fidelity: Fidelity) -> Tensor:
        """Return `multiply(x, weight) + bias` in float32. An emulation overrides this."""
        y = multiply(x.float(), weight.float())
        return y if bias is None else y.add_(bias)

    def fused(self, kernel: Fused, *tensors: Tensor, **options: Any) -> Tensor:
        return kernel.on_torch(*tensors, **options)

    def cast(self, x: Tensor, dtype: Dtype) -> Tensor:
        return stored(x, dtype)

    def add(self, a: Tensor, b: Tensor, activation: str | None = None) -> Tensor:
        return self.activate(a + b, activation)

    def subtract(self, a: Tensor, b: Tensor, dtype: Dtype) -> Tensor:
        return self.cast(a - b, dtype)

    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def activate(self, x: Tensor, activation: str | None) -> Tensor:
        return ACTIVATIONS[activation](x) if activation else x

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: str | None = None,
        fast: bool = False,
        precision: Precision = EXACT,
    ) -> Tensor:
        precision = QUICKEST if fast else precision
        y = self.affine(torch.matmul, x, weight, bias, precision.fidelity)
        return self.cast(self.activate(y, activation), precision.activations)

    def conv2d(self, x: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor:
        key = type(self)
        if key not in conv.resident:
            conv.resident[key] = self._prepared(conv)
        weight, bias = conv.resident[key]
        y = self.affine(partial(_convolve, conv, batch, hw), x, weight, bias, conv.precision.fidelity)
        return self.cast(self.activate(y, conv.activation), conv.precision.activations)

    def _prepared(self, conv: Conv) -> tuple[Tensor, Tensor | None]:
        """Return a convolution's weight and bias, rounded to its precision."""
        precision = conv.precision
        outputs_last = self.upload(conv.weight).permute(1, 2, 3, 0)
        weight = self.weights(outputs_last, precision.weights, precision.fidelity).permute(3, 0, 1, 2)
        bias = None if conv.bias is None else self.upload(conv.bias, precision.weights).float()
        return weight.contiguous(memory_format=torch.channels_last), bias

    def mean_of_rows(self, x: Tensor) -> Tensor:
        return x.mean(-2, keepdim=True)

    def row_norm(self, x: Tensor, eps: float) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], eps=eps)

    def group_norm(
        self, x: Tensor, shape: tuple[int, ...], groups: int, scale: Constant, shift: Constant, eps: float
    ) -> Tensor:
        return F.group_norm(x, groups, self.constant(scale).flatten(), self.constant(shift).flatten(), eps)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(tuple(shape))

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return x.permute(tuple(order)).contiguous()

    def relayout(self, x: Tensor, layout: Layout) -> Tensor:
        return x

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(tensors), axis)

    def slice(self, x: Tensor, start: Sequence[int], stop: Sequence[int], step: Sequence[int]) -> Tensor:
        return x[tuple(map(slice, start, stop, step))]

    def pad(self, x: Tensor, padding: Sequence[tuple[int, int]]) -> Tensor:
        last_axis_first = [side for sides in reversed(padding) for side in sides]
        return F.pad(x, last_axis_first)

    def move(self, x: Tensor, memory: Memory) -> Tensor:
        return x


def _convolve(conv: Conv, batch: int, hw: tuple[int, int], x: Tensor, weight: Tensor) -> Tensor:
    """Convolve a feature map with `weight`, by the stride and padding of `conv`, and with no bias or activation."""
    image = x.reshape(batch, *hw, -1).permute(0, 3, 1, 2)
    top, bottom, left, right = conv.padding
    if (top, left) == (bottom, right):
        padding = (top, left)
    else:  # torch's convolution can only pad opposite sides alike
        image = F.pad(image, (left, right, top, bottom))
        padding = (0, 0)
    y = F.conv2d(image, weight, None, conv.stride, padding, conv.dilation, conv.groups)
    return y.permute(0, 2, 3, 1).reshape(1, 1, -1, len(weight))
