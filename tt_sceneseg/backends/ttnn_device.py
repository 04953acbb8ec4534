"""The `card` and `sim` backends: the same ttnn calls on silicon or on a simulator."""

import gc
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
import ttnn

from tt_sceneseg.backends import ttnn_capture, ttnn_conv, ttnn_matmul, ttnn_soil
from tt_sceneseg.backends.base import EXACT, QUICKEST, Capture, Constant, Conv, Fused, Precision, Trace
from tt_sceneseg.backends.ttnn_forms import (
    LAYOUTS,
    MEMORIES,
    compute_config,
    core_rectangle,
    host_tensor,
    kept_array,
    unary_op,
)
from tt_sceneseg.backends.ttnn_trace import ClockedTrace, DeviceTrace
from tt_sceneseg.hardware.formats import Dtype, Layout, Memory, Place, Tensor
from tt_sceneseg.program.memory import band_of, grid_of, memory_config
from tt_sceneseg.system.errors import UnsupportedError


@dataclass(frozen=True)
class TtnnBackend:
    """Runs each op of `Backend` with ttnn, on an open device."""

    device: Any
    part: tuple[int, int] | None = None  # of the grid: its index and the number of parts, or None for the whole
    memory: Memory = "dram"  # where outputs go
    on_device: ClassVar[bool] = True

    @property
    def cores(self) -> int:
        return math.prod(grid_of(self.device))

    def upload(
        self,
        array: np.ndarray,
        dtype: Dtype = "float32",
        layout: Layout = "tile",
        padding: float = 0,
        memory: Place | None = None,
    ) -> Tensor:
        on_host = host_tensor(array, getattr(ttnn, dtype), LAYOUTS[layout], padding)
        config = memory_config(self.device, memory or self.memory, array.shape, layout)
        return ttnn.to_device(on_host, self.device, config)

    def download(self, x: Tensor) -> np.ndarray:
        values = ttnn.to_torch(x)
        if values.dtype == torch.bfloat16:
            values = values.float()
        return values.numpy().copy()

    def overwrite(self, x: Tensor, array: np.ndarray) -> None:
        on_host = host_tensor(array, x.dtype, x.layout)
        if x.is_sharded():  # the host's copy must be laid out in the same shards
            on_host = ttnn.from_torch(ttnn.to_torch(on_host), spec=x.spec)
        ttnn.copy_host_to_device_tensor(on_host, x)

    def dtype_of(self, x: Tensor) -> Dtype:
        return x.dtype.name.lower()

    def require(self, x: Tensor, dtype: Dtype, layout: Layout, what: str) -> None:
        if x.dtype != getattr(ttnn, dtype) or x.layout != LAYOUTS[layout]:
            raise ValueError(f"{what} must be {dtype} in {layout} layout, not {x.dtype} in {x.layout}")

    def soil(self, size: int) -> None:
        ttnn_soil.soil(self, self.device, size)

    def soil_tensor(self, x: Tensor) -> None:
        ttnn_soil.soil_tensor(self, x)

    def memory_in_use(self) -> int:
        gc.collect()
        views = (ttnn.get_memory_view(self.device, kind) for kind in (ttnn.BufferType.DRAM, ttnn.BufferType.L1))
        return sum(view.total_bytes_allocated_per_bank * view.num_banks for view in views)

    def trace(self, call: Callable[[], Tensor], calls: int, clocked: bool = False) -> Trace:
        trace_class = ClockedTrace if clocked else DeviceTrace
        return trace_class(self.device, call, calls)

    def capture(self, call: Callable[[], Tensor]) -> Capture:
        return ttnn_capture.capture(call)

    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "TtnnBackend":
        return replace(self, part=cores, memory=memory)

    def _unconfined_options(self) -> dict[str, Any]:
        """Return the options of an op that runs wherever ttnn likes. On a part of the grid, such an op is refused."""
        if self.part:
            raise UnsupportedError(
                "only linear and elementwise ops can be held to a part of the grid; give this stage's phasing one place"
            )
        return {"memory_config": MEMORIES[self.memory]}

    def _confined_options(self) -> dict[str, Any]:
        """Return the options of an op that can be held to a part of the grid."""
        cores = None
        if self.part:
            grid = grid_of(self.device)
            cores = core_rectangle(width=grid[0], rows=band_of(grid, self.part))
        return {"memory_config": MEMORIES[self.memory], "sub_core_grids": cores}

    def constant(self, constant: Constant) -> Tensor:
        if self.device not in constant.resident:
            values = constant.array
            if constant.fidelity:
                values = kept_array(values, constant.dtype, constant.fidelity)
            constant.resident[self.device] = self.upload(values, constant.dtype, constant.layout, memory="dram")
        return constant.resident[self.device]

    def fused(self, kernel: Fused, *tensors: Tensor, **options: Any) -> Tensor:
        result = kernel.on_tensix(*tensors, **options)
        if isinstance(result, tuple):
            return tuple(self._in_own_memory(output) for output in result)
        return self._in_own_memory(result)

    def _in_own_memory(self, y: Tensor) -> Tensor:
        """Move a fused kernel's output to where this backend's outputs go. Shards already are in L1."""
        if y.is_sharded() and self.memory == "l1":
            return y
        return self.move(y, self.memory)

    def cast(self, x: Tensor, dtype: Dtype) -> Tensor:
        wanted = getattr(ttnn, dtype)
        if x.dtype == wanted:
            return x
        return ttnn.typecast(x, wanted, **self._unconfined_options())

    def add(self, a: Tensor, b: Tensor, activation: str | None = None) -> Tensor:
        activations = [unary_op(activation)] if activation else []
        return ttnn.add(a, b, activations=activations, **self._confined_options())

    def subtract(self, a: Tensor, b: Tensor, dtype: Dtype) -> Tensor:
        return ttnn.subtract(a, b, dtype=getattr(ttnn, dtype), **self._confined_options())

    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        return ttnn.multiply(a, b, **self._confined_options())

    def activate(self, x: Tensor, activation: str) -> Tensor:
        return ttnn.unary_chain(x, [unary_op(activation)], **self._confined_options())

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: str | None = None,
        fast: bool = False,
        precision: Precision = EXACT,
    ) -> Tensor:
        if fast:
            precision = QUICKEST
        interleaved = self.move(x, "l1") if x.is_sharded() else x
        program = ttnn_matmul.program_config(x, weight, unary_op(activation, fast), grid_of(self.device), self.part)
        return ttnn.linear(
            interleaved,
            weight,
            bias=bias,
            dtype=getattr(ttnn, precision.activations),
            program_config=program,
            compute_kernel_config=compute_config(precision.fidelity, fast),
            memory_config=MEMORIES[self.memory],
        )

    def conv2d(self, x: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor:
        if ttnn_conv.is_sharded_otherwise(x, conv):
            x = self.move(x, "l1")  # or ttnn would keep the input's sharding, on however few cores
        y = ttnn_conv.convolve(self.device, x, conv, batch, hw)
        if conv.tiling and conv.tiling.slices == 1:  # it stays sharded in L1
            return y

        ops = self.placed(None, "dram") if conv.tiling else self  # the slices of a tiling go back to DRAM
        y = ops.move(y, ops.memory)
        if y.layout != LAYOUTS[conv.output_layout]:  # where it slices, ttnn may give tiles all the same
            y = ops.relayout(y, conv.output_layout)
        return ops.reshape(y, (1, 1, -1, len(conv.weight)))

    def mean_of_rows(self, x: Tensor) -> Tensor:
        return ttnn.mean(x, dim=-2, keepdim=True, compute_kernel_config=compute_config(), **self._unconfined_options())

    def row_norm(self, x: Tensor, eps: float) -> Tensor:
        return ttnn.layer_norm(x, epsilon=eps, compute_kernel_config=compute_config(), **self._unconfined_options())

    def group_norm(
        self, x: Tensor, shape: tuple[int, ...], groups: int, scale: Constant, shift: Constant, eps: float
    ) -> Tensor:
        # ttnn.group_norm wants an image of whole tiles. Moreh's takes any, but only in bf16 and at rank 4.
        missing_axes = [1] * (4 - len(shape))
        image = self.reshape(self.cast(x, "bfloat16"), (*shape[:2], *shape[2:-1], *missing_axes, shape[-1]))
        y = ttnn.operations.moreh.group_norm(
            image,
            groups,
            eps,
            self.cast(self.constant(scale), "bfloat16"),
            self.cast(self.constant(shift), "bfloat16"),
            compute_kernel_config=compute_config(),
            **self._unconfined_options(),
        )[0]  # the other results are the groups' statistics
        return self.cast(self.reshape(y, shape), "float32")

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return ttnn.reshape(x, tuple(shape), **self._unconfined_options())

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return ttnn.permute(x, tuple(order), **self._unconfined_options())

    def relayout(self, x: Tensor, layout: Layout) -> Tensor:
        return ttnn.to_layout(x, LAYOUTS[layout], **self._unconfined_options())

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return ttnn.concat(list(tensors), axis, **self._unconfined_options())

    def slice(self, x: Tensor, start: Sequence[int], stop: Sequence[int], step: Sequence[int]) -> Tensor:
        return ttnn.slice(x, list(start), list(stop), list(step), **self._unconfined_options())

    def pad(self, x: Tensor, padding: Sequence[tuple[int, int]]) -> Tensor:
        return ttnn.pad(x, list(padding), 0.0, **self._unconfined_options())

    def move(self, x: Tensor, memory: Memory) -> Tensor:
        wanted = self.placed(self.part, memory)._unconfined_options()["memory_config"]
        if x.memory_config() == wanted:
            return x
        return ttnn.to_memory_config(x, wanted)
