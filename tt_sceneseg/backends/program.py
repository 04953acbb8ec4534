"""Launch a Tensix program of our own through `ttnn.generic_op`, with names in place of argument positions.

Each kernel's source gets a generated preamble that declares:

    cb::NAME        the index of each circular buffer
    NAME            each constant
    tensor::NAME()  a TensorAccessor for each tensor (reader and writer only)
    core_index()    0 to CORES - 1; CORE_X[i] and CORE_Y[i] are where the NoC finds core i
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tt_sceneseg.backends.base import TILE, Dtype, Layout, Tensor

ITEM_BYTES = {"float32": 4, "uint32": 4, "bfloat16": 2, "uint8": 1}


@dataclass(frozen=True)
class Buffer:
    """A circular buffer in each core's L1. A float32 one reaches the destination registers with all its bits."""

    dtype: Dtype
    tiles: int = 2


@cache
def source(path: Path) -> str:
    """A C++ file with the headers beside it written in, so that an edit to any of them changes ttnn's cache key."""

    def include(match: re.Match[str]) -> str:
        header = path.parent / match[1]
        resume = match.string.count("\n", 0, match.end()) + 2
        return f'{source(header)}\n#line {resume} "{path.name}"' if header.is_file() else match[0]

    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return f'#line 1 "{path.name}"\n' + re.sub(r'(?m)^[ \t]*#[ \t]*include[ \t]*"(.+?)"[ \t]*(//.*)?$', include, text)


def grid_of(device: Any) -> tuple[int, int]:
    grid = device.compute_with_storage_grid_size()
    return grid.x, grid.y


def largest_divisor(number: int, limit: int) -> int:
    return max(d for d in range(1, max(limit, 1) + 1) if number % d == 0)


def band_of(grid: tuple[int, int], part: tuple[int, int] | None) -> range:
    """The rows of the grid that make up part `part[0]` of `part[1]`."""
    index, count = part or (0, 1)
    if count > grid[1]:
        raise ValueError(f"a grid of {grid[1]} rows cannot be cut into {count} places")
    return range(index * grid[1] // count, (index + 1) * grid[1] // count)


def empty(device: Any, shape: Sequence[int], dtype: Dtype = "float32", layout: Layout = "tile") -> Tensor:
    """An unwritten tensor in DRAM, for a program's output."""
    import ttnn

    formats = getattr(ttnn, dtype), getattr(ttnn, f"{layout.upper()}_LAYOUT")
    return ttnn.allocate_tensor_on_device(ttnn.Shape(list(shape)), *formats, device, ttnn.DRAM_MEMORY_CONFIG)


@dataclass
class Program:
    """Up to three kernels, given as source text, on the first `cores` cores of the grid, row by row."""

    reader: str | None = None
    compute: str | None = None
    writer: str | None = None
    buffers: Mapping[str, Buffer] = field(default_factory=dict)
    constants: Mapping[str, int | Sequence[int]] = field(default_factory=dict)
    cores: int = 1
    semaphores: int = 0
    whole_dest: bool = False  # eight float32 tiles at once, in place of two alternating sets of four
    columns: int | None = None  # use only this many of the grid's columns

    def launch(self, arguments: Sequence[int] = (), **tensors: Tensor) -> Tensor:
        """Run on the named tensors and return the last, which is the output. `argument(i)` reads `arguments[i]`."""
        import ttnn

        ordered = list(tensors.values())
        width, height = grid_of(ordered[0].device())
        width = min(width, self.columns or width)
        if self.cores > width * height:
            raise ValueError(f"the program needs {self.cores} cores, and has {width} x {height}")
        cores = ttnn.num_cores_to_corerangeset(self.cores, ttnn.CoreCoord(width, height), row_wise=True)
        accessors, accessor_arguments = _accessors(tensors)
        # Addresses are run-time arguments: ttnn caches the program, and later calls bring other buffers.
        addresses = [tensor.buffer_address() for tensor in ordered]

        preamble = self._preamble(ordered[0].device(), width)

        def kernel(header: str, body: str, config: Any, **options: Any) -> Any:
            return ttnn.KernelDescriptor(
                kernel_source=f'#include "api/{header}.h"\n{preamble}\n{body}',
                source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
                core_ranges=cores,
                config=config,
                **options,
            )

        movers = [(self.reader, ttnn.ReaderConfigDescriptor()), (self.writer, ttnn.WriterConfigDescriptor())]
        options = {"compile_time_args": accessor_arguments, "common_runtime_args": [*addresses, *arguments]}
        kernels = [
            kernel("dataflow/dataflow_api", accessors + body, config, **options) for body, config in movers if body
        ]
        if self.compute:
            kernels.append(kernel("compute/common", self.compute, self._compute_config()))
        semaphores = [
            ttnn.SemaphoreDescriptor(id=i, core_ranges=cores, initial_value=0) for i in range(self.semaphores)
        ]
        descriptor = ttnn.ProgramDescriptor(kernels=kernels, semaphores=semaphores, cbs=self._circular_buffers(cores))
        ttnn.generic_op(ordered if len(ordered) > 1 else ordered * 2, descriptor)  # it insists on an input
        return ordered[-1]

    def _preamble(self, device: Any, grid_width: int) -> str:
        import ttnn

        logical = (ttnn.CoreCoord(core % grid_width, core // grid_width) for core in range(self.cores))
        on_noc = [device.worker_core_from_logical_core(core) for core in logical]
        places: dict[str, Any] = {
            "CORES": self.cores,
            "CORE_X": [core.x for core in on_noc],
            "CORE_Y": [core.y for core in on_noc],
        }
        lines = [f"namespace cb {{ constexpr uint32_t {name} = {index}; }}" for index, name in enumerate(self.buffers)]
        for name, value in {**self.constants, **places}.items():
            declared = (
                f"{name}[] = {{{', '.join(map(str, value))}}}"
                if isinstance(value, Sequence)
                else f"{name} = {int(value)}"
            )
            lines.append(f"constexpr uint32_t {declared};")
        index = f"get_absolute_logical_y() * {grid_width} + get_absolute_logical_x()" if self.cores > 1 else "0"
        return "\n".join([*lines, f"inline uint32_t core_index() {{ return {index}; }}"])

    def _circular_buffers(self, cores: Any) -> list[Any]:
        import ttnn

        descriptors = []
        for index, buffer in enumerate(self.buffers.values()):
            page = TILE * TILE * ITEM_BYTES[buffer.dtype]
            formats = [
                ttnn.CBFormatDescriptor(buffer_index=index, data_format=getattr(ttnn, buffer.dtype), page_size=page)
            ]
            descriptors.append(
                ttnn.CBDescriptor(total_size=page * buffer.tiles, core_ranges=cores, format_descriptors=formats)
            )
        return descriptors

    def _compute_config(self) -> Any:
        import ttnn

        config = ttnn.ComputeConfigDescriptor(
            math_fidelity=ttnn.MathFidelity.HiFi4, fp32_dest_acc_en=True, dst_full_sync_en=self.whole_dest
        )
        modes = [ttnn.UnpackToDestMode.Default] * 64  # one for each buffer that a core could have
        for index, buffer in enumerate(self.buffers.values()):
            if buffer.dtype == "float32":
                modes[index] = ttnn.UnpackToDestMode.UnpackToDestFp32
        config.unpack_to_dest_mode = modes
        return config


def _accessors(tensors: Mapping[str, Tensor]) -> tuple[str, list[int]]:
    import ttnn

    lines = [f"inline uint32_t argument(uint32_t i) {{ return get_common_arg_val<uint32_t>({len(tensors)} + i); }}"]
    arguments: list[int] = []
    for index, (name, tensor) in enumerate(tensors.items()):
        accessor = f"TensorAccessor(TensorAccessorArgs<{len(arguments)}>(), get_common_arg_val<uint32_t>({index}))"
        lines.append(f"namespace tensor {{ FORCE_INLINE auto {name}() {{ return {accessor}; }} }}")
        arguments += ttnn.TensorAccessorArgs(tensor).get_compile_time_args()
    return "\n".join(lines) + "\n", arguments
