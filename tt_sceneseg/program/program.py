"""Launch a Tensix program of our own through `ttnn.generic_op`, with names in place of argument positions.

docs/programs.md lists what the generated preamble declares.
"""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tt_sceneseg.hardware import ttnn_release
from tt_sceneseg.hardware.formats import TILE_BYTES, Dtype, Fidelity, Tensor
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.program import cpp
from tt_sceneseg.program.instrument import builds
from tt_sceneseg.program.memory import first_cores, grid_of

HEADERS = {"reader": "dataflow/dataflow_api", "writer": "dataflow/dataflow_api", "compute": "compute/common"}
# While this is a list, it gets each launch's program, arguments and tensor specs, so that it can be made again.
NOTED: ContextVar[list[Any] | None] = ContextVar("noted", default=None)


@dataclass(frozen=True)
class Buffer:
    """A circular buffer in each core's L1."""

    dtype: Dtype
    tiles: int = 2
    # For float32. `dest` takes all its bits to the destination registers, by `copy_tile` alone.
    # `source` feeds the matrix unit, which keeps 11 of them.
    unpack: Literal["dest", "source"] = "dest"
    tensor: str | None = None  # it is this sharded tensor's own shard, whatever `tiles` says
    # In bytes, if not a tile's. Pages are what is pushed and indexed, so a tile may then start at any of them.
    page: int | None = None

    def __post_init__(self) -> None:
        if self.dtype not in TILE_BYTES or self.unpack not in ("dest", "source") or self.tiles < 1:
            raise ValueError(f"a Buffer has tiles of {', '.join(TILE_BYTES)}, and unpacks to dest or source: {self}")
        if self.page is not None and (self.page < 16 or self.page % 16 or TILE_BYTES[self.dtype] % self.page):
            raise ValueError(f"a Buffer's page is a multiple of 16 bytes that divides its tile: {self}")

    @property
    def page_bytes(self) -> int:
        return self.page or TILE_BYTES[self.dtype]


@dataclass
class Program:
    """Up to three kernels, given as source text, on the first `cores` cores of the grid, row by row."""

    reader: str | None = None
    compute: str | None = None
    writer: str | None = None
    buffers: Mapping[str, Buffer] = field(default_factory=dict)
    constants: Mapping[str, float | Sequence[float]] = field(default_factory=dict)
    cores: int = 1
    semaphores: int = 0
    whole_dest: bool = False  # all the destination tiles at once, in place of two alternating halves
    columns: int | None = None  # use only this many of the grid's columns
    fidelity: Fidelity = "HiFi4"
    dest: Literal["float32", "bfloat16"] = "float32"
    approximate: bool = False  # the vector unit's quick forms of its functions
    outputs: Sequence[str] = ()  # the tensors that `launch` returns, if not the last alone

    def __post_init__(self) -> None:
        if self.fidelity not in PASSES or self.dest not in ("float32", "bfloat16"):
            raise ValueError(f"fidelity is one of {', '.join(PASSES)}, and dest float32 or bfloat16")

    def launch(self, arguments: Sequence[float | Sequence[float]] = (), **tensors: Tensor) -> Any:
        """Run on the named tensors. `argument(i)` reads `arguments[i]`, or this core's item if that is a list."""
        import ttnn

        if unknown := {*self.outputs, *(each.tensor for each in self.buffers.values() if each.tensor)} - set(tensors):
            raise ValueError(f"the program names the tensor {unknown.pop()}, and launch() was not given it")
        if (noted := NOTED.get()) is not None:
            noted.append((replace(self), arguments, {name: tensor.spec for name, tensor in tensors.items()}))
        ordered = list(tensors.values())
        device = ordered[0].device()
        cores = first_cores(device, self.cores, self.columns)
        width = min(grid_of(device)[0], self.columns or self.cores)
        places = [ttnn.CoreCoord(core % width, core // width) for core in range(self.cores)]
        circular = self._circular_buffers(cores, tensors)
        texts = {role: text for role in HEADERS if (text := getattr(self, role))}
        pages = {name: each.total_size // self.buffers[name].page_bytes for name, each in circular.items()}
        # Addresses are run-time arguments: ttnn caches the program, and later calls bring other buffers.
        common = [
            *(tensor.buffer_address() for tensor in ordered),
            *(0 if np.ndim(x) else cpp.word(x) for x in arguments),
        ]
        build = builds.choose(
            builds.Facts(texts, pages, tensors, len(common), self.cores, self.columns, self.semaphores, self.fidelity)
        )
        accessors, accessor_arguments = _accessors(tensors)
        preamble = self._preamble(device, places, width) + _argument_reader(arguments, len(ordered))
        own = [(place, self._own_arguments(arguments, core)) for core, place in enumerate(places)]

        def kernel(role: str) -> Any:
            moves, (before, text) = role != "compute", build.source(role)
            particular = accessors if moves else ttnn_release.compute_preamble()
            return ttnn.KernelDescriptor(
                kernel_source=f'{before}#include "api/{HEADERS[role]}.h"\n{preamble}{particular}{text}',
                source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
                core_ranges=cores,
                config=getattr(ttnn, f"{role.title()}ConfigDescriptor")() if moves else self._compute_config(),
                compile_time_args=accessor_arguments if moves else [],
                common_runtime_args=common + build.arguments if moves or len(arguments) or build.arguments else [],
                runtime_args=[(place, words) for place, words in own if words],
            )

        semaphores = [
            ttnn.SemaphoreDescriptor(id=i, core_ranges=cores, initial_value=0) for i in range(self.semaphores)
        ]
        descriptor = ttnn.ProgramDescriptor(list(map(kernel, texts)), semaphores, list(circular.values()))
        ttnn.generic_op(ordered if len(ordered) > 1 else ordered * 2, descriptor)  # it insists on an input
        build.launched()
        outputs = tuple(tensors[name] for name in self.outputs) or (ordered[-1],)
        return outputs if len(outputs) > 1 else outputs[0]

    def _own_arguments(self, arguments: Sequence[Any], core: int) -> list[int]:
        lists = [each for each in arguments if np.ndim(each)]
        if any(len(each) != self.cores for each in lists):
            raise ValueError(f"an argument that is a list needs a value for each of the {self.cores} cores")
        return [cpp.word(each[core]) for each in lists]

    def _preamble(self, device: Any, places: list[Any], width: int) -> str:
        on_noc = [device.worker_core_from_logical_core(place) for place in places]
        where = {"CORES": self.cores, "CORE_X": [core.x for core in on_noc], "CORE_Y": [core.y for core in on_noc]}
        index = f"get_absolute_logical_y() * {width} + get_absolute_logical_x()" if self.cores > 1 else "0"
        lines = [
            *(f"namespace cb {{ constexpr uint32_t {name} = {index}; }}" for index, name in enumerate(self.buffers)),
            *(cpp.constant(name, value) for name, value in {**self.constants, **where}.items()),
            f"inline uint32_t core_index() {{ return {index}; }}",
        ]
        return "\n".join(lines) + "\n"

    def _circular_buffers(self, cores: Any, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        import ttnn

        descriptors = {}
        for index, (name, buffer) in enumerate(self.buffers.items()):
            formats = [ttnn.CBFormatDescriptor(index, getattr(ttnn, buffer.dtype), buffer.page_bytes)]
            if buffer.tensor:
                descriptors[name] = ttnn.cb_descriptor_from_sharded_tensor(index, tensors[buffer.tensor])
                descriptors[name].format_descriptors = formats
            else:
                descriptors[name] = ttnn.CBDescriptor(TILE_BYTES[buffer.dtype] * buffer.tiles, cores, formats)
        return descriptors

    def _compute_config(self) -> Any:
        import ttnn

        config = ttnn.ComputeConfigDescriptor(
            math_fidelity=getattr(ttnn.MathFidelity, self.fidelity),
            fp32_dest_acc_en=self.dest == "float32",
            dst_full_sync_en=self.whole_dest,
            math_approx_mode=self.approximate,
        )
        modes = [ttnn.UnpackToDestMode.Default] * 64  # one for each buffer that a core could have
        for index, buffer in enumerate(self.buffers.values()):
            if buffer.dtype == self.dest == "float32" and buffer.unpack == "dest":
                modes[index] = ttnn.UnpackToDestMode.UnpackToDestFp32
        config.unpack_to_dest_mode = modes
        return config


def _argument_reader(arguments: Sequence[Any], first: int) -> str:
    own = [index for index, each in enumerate(arguments) if np.ndim(each)]
    choices = "".join(f"i == {index} ? get_arg_val<uint32_t>({place}) : " for place, index in enumerate(own))
    return f"inline uint32_t argument(uint32_t i) {{ return {choices}get_common_arg_val<uint32_t>({first} + i); }}\n"


def _accessors(tensors: Mapping[str, Tensor]) -> tuple[str, list[int]]:
    import ttnn

    lines = []
    arguments: list[int] = []
    for index, (name, tensor) in enumerate(tensors.items()):
        accessor = f"TensorAccessor(TensorAccessorArgs<{len(arguments)}>(), get_common_arg_val<uint32_t>({index}))"
        lines.append(f"namespace tensor {{ FORCE_INLINE auto {name}() {{ return {accessor}; }} }}\n")
        arguments += ttnn.TensorAccessorArgs(tensor).get_compile_time_args()
    return "".join(lines), arguments
