"""The `cpu` backend: ordinary torch. Its times are the host's, and say nothing about a card."""

import gc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tt_sceneseg.backends.base import EXACT, QUICKEST, Constant, Conv, Fused, Precision
from tt_sceneseg.backends.rounding import stored
from tt_sceneseg.backends.torch_trace import TorchTrace
from tt_sceneseg.hardware.formats import Dtype, Fidelity, Layout, Memory, Place

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "gelu": F.gelu,
    "relu": F.relu,
    "square": torch.square,
}


class TorchBackend:
    """Tiles, cores and L1 do not exist here, so the ops that only concern them return their input."""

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
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy().copy()

    def overwrite(self, x: Tensor, array: np.ndarray) -> None:
        x.copy_(torch.from_numpy(np.array(array)))

    def dtype_of(self, x: Tensor) -> Dtype:
        return cast(Dtype, str(x.dtype).removeprefix("torch."))

    def require(self, x: Tensor, dtype: Dtype, layout: Layout, what: str) -> None:
        if x.dtype != getattr(torch, dtype, torch.float32):
            raise ValueError(f"{what} must be {dtype}, not {x.dtype}")

    def soil(self, size: int) -> None:
        blocks = [torch.full((size // 4,), torch.nan) for _ in range(4)]
        del blocks

    def memory_in_use(self) -> int:
        gc.collect()
        storages = (item.untyped_storage() for item in gc.get_objects() if type(item) is Tensor)
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

    def trace(self, call: Callable[[], Tensor], calls: int, clocked: bool = False) -> TorchTrace:
        return TorchTrace(call, calls)

    def capture(self, call: Callable[[], Tensor]) -> None:
        return None

    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "TorchBackend":
        return self

    def constant(self, constant: Constant) -> Tensor:
        if type(self) not in constant.resident:
            values = self.upload(constant.array, "float32" if constant.fidelity else constant.dtype)
            kept = self.weights(values, constant.dtype, constant.fidelity) if constant.fidelity else values
            constant.resident[type(self)] = kept
        return constant.resident[type(self)]

    def weights(self, weights: Tensor, dtype: Dtype, fidelity: Fidelity) -> Tensor:
        """With their outputs along the last axis."""
        return stored(weights, dtype).float()

    def affine(
        self,
        multiply: Callable[[Tensor, Tensor], Tensor],
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        fidelity: Fidelity,
    ) -> Tensor:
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
        dtype, fidelity = conv.precision.weights, conv.precision.fidelity
        if type(self) not in conv.resident:
            weight = self.weights(self.upload(conv.weight).permute(1, 2, 3, 0), dtype, fidelity).permute(3, 0, 1, 2)
            bias = None if conv.bias is None else self.upload(conv.bias, dtype).float()
            conv.resident[type(self)] = weight.contiguous(memory_format=torch.channels_last), bias
        top, bottom, left, right = conv.padding

        def convolve(x: Tensor, weight: Tensor) -> Tensor:
            image, padding = x.reshape(batch, *hw, -1).permute(0, 3, 1, 2), (top, left)
            if (top, left) != (bottom, right):
                image, padding = F.pad(image, (left, right, top, bottom)), (0, 0)
            y = F.conv2d(image, weight, None, conv.stride, padding, conv.dilation, conv.groups)
            return y.permute(0, 2, 3, 1).reshape(1, 1, -1, len(weight))

        weight, bias = conv.resident[type(self)]
        y = self.affine(convolve, x, weight, bias, fidelity)
        return self.cast(self.activate(y, conv.activation), conv.precision.activations)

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
        return F.pad(x, [side for axis in reversed(padding) for side in axis])

    def move(self, x: Tensor, memory: Memory) -> Tensor:
        return x
