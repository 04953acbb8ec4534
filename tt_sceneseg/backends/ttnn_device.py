"""The `card` and `sim` backends: the same ttnn calls on silicon or on a simulator."""

import gc
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import ttnn

from tt_sceneseg.backends import ttnn_capture
from tt_sceneseg.backends.base import EXACT, QUICKEST, Capture, Constant, Conv, Fused, Precision, Trace
from tt_sceneseg.backends.rounding import kept_weights
from tt_sceneseg.backends.ttnn_trace import ClockedTrace, DeviceTrace
from tt_sceneseg.hardware.formats import TILE, Dtype, Fidelity, Layout, Memory, Place, Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import band_of, grid_of, largest_divisor, memory_config
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.system.errors import UnsupportedError

LAYOUTS = {"tile": ttnn.TILE_LAYOUT, "row_major": ttnn.ROW_MAJOR_LAYOUT}
MEMORIES = {"dram": ttnn.DRAM_MEMORY_CONFIG, "l1": ttnn.L1_MEMORY_CONFIG}
SOILED_L1 = 256 << 10
ALL_FACES = 4  # the vector mode that a sigmoid takes as its first parameter


def _activation(name: str | None, fast: bool = False) -> Any:
    parameters = {"sigmoid": (ALL_FACES, fast), "gelu": (fast,)}.get(name or "", ())
    return ttnn.UnaryWithParam(getattr(ttnn.UnaryOpType, name.upper()), *map(float, parameters)) if name else None


def _arithmetic(fidelity: Fidelity = "HiFi4", fast: bool = False) -> Any:
    # Without packer_l1_acc, partial sums are read back as TF32 between blocks of K.
    return ttnn.WormholeComputeKernelConfig(
        math_fidelity=getattr(ttnn.MathFidelity, fidelity),
        math_approx_mode=fast,
        fp32_dest_acc_en=not fast,
        packer_l1_acc=not fast,
    )


def _kept(weights: np.ndarray, dtype: Dtype, fidelity: Fidelity) -> np.ndarray:
    return kept_weights(torch.tensor(weights, dtype=torch.float32), dtype, fidelity).numpy()


def _conv_settings(conv: Conv) -> dict[str, Any]:
    config = ttnn.Conv2dConfig(
        weights_dtype=getattr(ttnn, conv.precision.weights),
        activation=_activation(conv.activation, conv.fast),
        output_layout=LAYOUTS[conv.output_layout],
        config_tensors_in_dram=True,  # the small L1 region would fill up over a whole network
    )
    if not (tiling := conv.tiling):
        return {"conv_config": config}
    config.shard_layout = getattr(ttnn.TensorMemoryLayout, f"{tiling.by.upper()}_SHARDED")
    config.act_block_h_override = tiling.block_rows
    config.enable_act_double_buffer = config.enable_weights_double_buffer = tiling.double_buffered
    config.deallocate_activation, config.reallocate_halo_output = tiling.frees_input, False
    sliced = ttnn.Conv2dSliceConfig(slice_type=ttnn.Conv2dDRAMSliceHeight, num_slices=tiling.slices)
    return {"conv_config": config, "slice_config": sliced if tiling.slices > 1 else ttnn.Conv2dL1FullSliceConfig}


def _cores(width: int, rows: range) -> Any:
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, rows[0]), ttnn.CoreCoord(width - 1, rows[-1]))])


@dataclass(frozen=True)
class TtnnBackend:
    device: Any
    part: tuple[int, int] | None = None
    memory: Memory = "dram"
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
        host = self._on_host(array, getattr(ttnn, dtype), LAYOUTS[layout], padding)
        return ttnn.to_device(host, self.device, memory_config(self.device, memory or self.memory, array.shape, layout))

    def _on_host(self, array: np.ndarray, dtype: Any, layout: Any, padding: float = 0) -> Tensor:
        values = np.array(array.view(np.int32) if array.dtype == np.uint32 else array, order="C")
        return ttnn.from_torch(torch.from_numpy(values), dtype, layout=layout, pad_value=padding)

    def download(self, x: Tensor) -> np.ndarray:
        values = ttnn.to_torch(x)
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy().copy()

    def overwrite(self, x: Tensor, array: np.ndarray) -> None:
        host = self._on_host(array, x.dtype, x.layout)
        if x.is_sharded():
            host = ttnn.from_torch(ttnn.to_torch(host), spec=x.spec)
        ttnn.copy_host_to_device_tensor(host, x)

    def dtype_of(self, x: Tensor) -> Dtype:
        return x.dtype.name.lower()

    def require(self, x: Tensor, dtype: Dtype, layout: Layout, what: str) -> None:
        if x.dtype != getattr(ttnn, dtype) or x.layout != LAYOUTS[layout]:
            raise ValueError(f"{what} must be {dtype} in {layout} layout, not {x.dtype} in {x.layout}")

    def soil(self, size: int) -> None:
        # First fit: the small blocks find the gaps between live buffers, and the large one the space after them.
        tiles = [1] * 16 + [size // 4096 + 256]
        blocks = [self.upload(np.full((count, 1024), np.nan, np.float32), layout="row_major") for count in tiles]
        buffers, cores = {"all": Buffer("float32", SOILED_L1 // 4096)}, self.cores
        scribble = source(Path(__file__).with_name("scribble.cpp"))
        Program(writer=scribble, buffers=buffers, constants={"BYTES": SOILED_L1}, cores=cores).launch(unused=blocks[0])

    def memory_in_use(self) -> int:
        gc.collect()
        views = (ttnn.get_memory_view(self.device, kind) for kind in (ttnn.BufferType.DRAM, ttnn.BufferType.L1))
        return sum(view.total_bytes_allocated_per_bank * view.num_banks for view in views)

    def trace(self, call: Callable[[], Tensor], calls: int, clocked: bool = False) -> Trace:
        return (ClockedTrace if clocked else DeviceTrace)(self.device, call, calls)

    def capture(self, call: Callable[[], Tensor]) -> Capture:
        return ttnn_capture.capture(call)

    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "TtnnBackend":
        return replace(self, part=cores, memory=memory)

    @property
    def _out(self) -> dict[str, Any]:
        """For an op that runs wherever ttnn likes."""
        if self.part:
            raise UnsupportedError(
                "only linear and elementwise ops can be held to a part of the grid; give this stage's plan one place"
            )
        return {"memory_config": MEMORIES[self.memory]}

    @property
    def _confined(self) -> dict[str, Any]:
        """For an op that can be held to a part of the grid."""
        width, rows = grid_of(self.device)[0], self._rows
        return {"memory_config": MEMORIES[self.memory], "sub_core_grids": _cores(width, rows) if self.part else None}

    @property
    def _rows(self) -> range:
        return band_of(grid_of(self.device), self.part)

    def constant(self, constant: Constant) -> Tensor:
        if self.device not in constant.resident:
            values = _kept(constant.array, constant.dtype, constant.fidelity) if constant.fidelity else constant.array
            constant.resident[self.device] = TtnnBackend(self.device).upload(values, constant.dtype, constant.layout)
        return constant.resident[self.device]

    def fused(self, kernel: Fused, *tensors: Tensor, **options: Any) -> Tensor:
        def placed(y: Tensor) -> Tensor:
            return y if y.is_sharded() and self.memory == "l1" else self.move(y, self.memory)

        result = kernel.on_tensix(*tensors, **options)
        return tuple(map(placed, result)) if isinstance(result, tuple) else placed(result)

    def cast(self, x: Tensor, dtype: Dtype) -> Tensor:
        return x if x.dtype == getattr(ttnn, dtype) else ttnn.typecast(x, getattr(ttnn, dtype), **self._out)

    def add(self, a: Tensor, b: Tensor, activation: str | None = None) -> Tensor:
        return ttnn.add(a, b, activations=[_activation(activation)] if activation else [], **self._confined)

    def subtract(self, a: Tensor, b: Tensor, dtype: Dtype) -> Tensor:
        return ttnn.subtract(a, b, dtype=getattr(ttnn, dtype), **self._confined)

    def multiply(self, a: Tensor, b: Tensor) -> Tensor:
        return ttnn.multiply(a, b, **self._confined)

    def activate(self, x: Tensor, activation: str) -> Tensor:
        return ttnn.unary_chain(x, [_activation(activation)], **self._confined)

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
        return ttnn.linear(
            self.move(x, "l1") if x.is_sharded() else x,
            weight,
            bias=bias,
            dtype=getattr(ttnn, precision.activations),
            program_config=self._matmul_plan(x, weight, _activation(activation, fast)),
            compute_kernel_config=_arithmetic(precision.fidelity, fast),
            memory_config=MEMORIES[self.memory],
        )

    def _matmul_plan(self, x: Tensor, weight: Tensor, activation: Any) -> Any:
        """Left to itself, ttnn takes four times as long for one row, and makes the activation a second program."""
        rows = math.prod(tuple(x.padded_shape)[:-1]) // TILE
        depth, columns = (size // TILE for size in tuple(weight.padded_shape)[-2:])
        width, height = grid_of(self.device)[0], len(self._rows)
        by_columns = rows <= columns  # the cores share out the longer side, and the other is multicast to them
        shared = columns if by_columns else rows
        each = math.ceil(shared / (width if rows == 1 else width * height))
        cores = math.ceil(shared / each)
        core_rows, core_columns = (rows, each) if by_columns else (each, columns)
        block_rows, block_columns = largest_divisor(core_rows, 8), largest_divisor(core_columns, 8)
        used = (min(cores, width), math.ceil(cores / width))
        return ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
            compute_with_storage_grid_size=used,
            allowed_worker_cores=_cores(used[0], self._rows[: used[1]]) if self.part else None,
            in0_block_w=largest_divisor(depth, 40 if rows == 1 else 4),
            out_subblock_h=1,
            out_subblock_w=largest_divisor(block_columns, 4),
            out_block_h=block_rows,
            out_block_w=block_columns,
            per_core_M=core_rows,
            per_core_N=core_columns,
            fuse_batch=True,
            fused_activation=activation,
            mcast_in0=by_columns,
        )

    def conv2d(self, x: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor:
        if conv.tiling and x.is_sharded() and conv.tiling.by.upper() not in x.memory_config().memory_layout.name:
            x = self.move(x, "l1")  # or ttnn would keep the input's sharding, on however few cores
        precision, key = conv.precision, (self.device, batch, hw, str(x.memory_config()), x.dtype, x.layout)
        weight, bias = conv.resident.get(key) or self._conv_weights(conv)
        y, conv.resident[key] = ttnn.conv2d(
            input_tensor=x,
            weight_tensor=weight,
            bias_tensor=bias,
            device=self.device,
            in_channels=conv.weight.shape[1] * conv.groups,
            out_channels=len(conv.weight),
            batch_size=batch,
            input_height=hw[0],
            input_width=hw[1],
            kernel_size=conv.weight.shape[2:],
            stride=conv.stride,
            padding=conv.padding,
            dilation=(conv.dilation, conv.dilation),
            groups=conv.groups,
            dtype=getattr(ttnn, precision.activations),
            compute_config=_arithmetic(precision.fidelity, conv.fast),
            return_weights_and_bias=True,
            **_conv_settings(conv),
        )
        if conv.tiling and conv.tiling.slices == 1:
            return y
        ops = TtnnBackend(self.device) if conv.tiling else self
        y = ops.move(y, ops.memory)
        if y.layout != LAYOUTS[conv.output_layout]:  # where it slices, ttnn may give tiles all the same
            y = ops.relayout(y, conv.output_layout)
        return ops.reshape(y, (1, 1, -1, len(conv.weight)))

    def _conv_weights(self, conv: Conv) -> tuple[Tensor, Tensor | None]:
        """On the host. ttnn lays them out, with their outputs along the rows of a tile."""
        dtype, fidelity = conv.precision.weights, conv.precision.fidelity
        weight = _kept(conv.weight.transpose(1, 2, 3, 0), dtype, fidelity).transpose(3, 0, 1, 2)
        form = ttnn.bfloat16 if dtype == "bfloat16" else ttnn.float32, ttnn.ROW_MAJOR_LAYOUT
        bias = None if conv.bias is None else self._on_host(conv.bias.reshape(1, 1, 1, -1), *form)
        return self._on_host(weight, *form), bias

    def mean_of_rows(self, x: Tensor) -> Tensor:
        return ttnn.mean(x, dim=-2, keepdim=True, compute_kernel_config=_arithmetic(), **self._out)

    def row_norm(self, x: Tensor, eps: float) -> Tensor:
        return ttnn.layer_norm(x, epsilon=eps, compute_kernel_config=_arithmetic(), **self._out)

    def group_norm(
        self, x: Tensor, shape: tuple[int, ...], groups: int, scale: Constant, shift: Constant, eps: float
    ) -> Tensor:
        # ttnn.group_norm wants an image of whole tiles. This one takes any, but only in bf16 and at rank 4.
        image = self.reshape(self.cast(x, "bfloat16"), (*shape[:2], *shape[2:-1], *[1] * (4 - len(shape)), shape[-1]))
        affine = (self.cast(self.constant(each), "bfloat16") for each in (scale, shift))
        y = ttnn.operations.moreh.group_norm(
            image, groups, eps, *affine, compute_kernel_config=_arithmetic(), **self._out
        )[0]
        return self.cast(self.reshape(y, shape), "float32")

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return ttnn.reshape(x, tuple(shape), **self._out)

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return ttnn.permute(x, tuple(order), **self._out)

    def relayout(self, x: Tensor, layout: Layout) -> Tensor:
        return ttnn.to_layout(x, LAYOUTS[layout], **self._out)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return ttnn.concat(list(tensors), axis, **self._out)

    def slice(self, x: Tensor, start: Sequence[int], stop: Sequence[int], step: Sequence[int]) -> Tensor:
        return ttnn.slice(x, list(start), list(stop), list(step), **self._out)

    def pad(self, x: Tensor, padding: Sequence[tuple[int, int]]) -> Tensor:
        return ttnn.pad(x, list(padding), 0.0, **self._out)

    def move(self, x: Tensor, memory: Memory) -> Tensor:
        wanted = replace(self, memory=memory)._out["memory_config"]
        return x if x.memory_config() == wanted else ttnn.to_memory_config(x, wanted)
