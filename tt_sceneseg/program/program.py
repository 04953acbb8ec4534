"""Launches a Tensix program of our own through `ttnn.generic_op`, with names in place of argument positions.

docs/programs.md is its manual. ttnn is optional, so it is imported only for a launch.
"""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from tt_sceneseg.hardware import ttnn_release
from tt_sceneseg.hardware.formats import TILE_BYTES, Dtype, Fidelity, Tensor
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.program import cpp, preamble
from tt_sceneseg.program.launches import Launch
from tt_sceneseg.program.memory import first_cores, grid_of

# The API's main header for each role that a kernel can have.
HEADERS = {"reader": "dataflow/dataflow_api", "writer": "dataflow/dataflow_api", "compute": "compute/common"}
PAGE_ALIGNMENT = 16  # bytes
MAX_BUFFERS = 64  # that a core could have


class NotedLaunch(NamedTuple):
    """All that is needed to make a launch again, on other tensors of the same form."""

    program: "Program"
    arguments: preamble.Arguments
    specs: dict[str, Any]  # ttnn's description of each tensor

    def again(self, tensors: Mapping[str, Tensor], only: Sequence[int]) -> Launch:
        """Return the launch on these tensors, with its kernels only on the cores of these indices."""
        return _Descriptors(self.program, self.arguments, tensors, only).launch()


# While this holds a list, each launch is added to it.
NOTED: ContextVar[list[NotedLaunch] | None] = ContextVar("noted", default=None)


@dataclass(frozen=True)
class Buffer:
    """A circular buffer in each core's L1."""

    dtype: Dtype
    tiles: int = 2
    # Where float32 values go. `dest` takes all their bits to the destination registers, by `copy_tile` alone.
    # `source` feeds the matrix unit, which keeps 11 of them.
    unpack: Literal["dest", "source"] = "dest"
    # The name of a sharded tensor. The buffer is then that tensor's own shard, whatever `tiles` says.
    tensor: str | None = None
    # A page's bytes, if not a tile's. Pages are what is pushed and indexed, so a tile may then start at any of them.
    page: int | None = None

    def __post_init__(self) -> None:
        if self.dtype not in TILE_BYTES or self.unpack not in ("dest", "source") or self.tiles < 1:
            raise ValueError(f"a Buffer has tiles of {', '.join(TILE_BYTES)}, and unpacks to dest or source: {self}")
        if self.page is None:
            return
        is_aligned = self.page > 0 and self.page % PAGE_ALIGNMENT == 0
        if not is_aligned or TILE_BYTES[self.dtype] % self.page != 0:
            raise ValueError(f"a Buffer's page is a multiple of {PAGE_ALIGNMENT} bytes that divides its tile: {self}")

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
    whole_dest: bool = False  # use all the destination tiles at once, in place of two alternating halves
    columns: int | None = None  # use only this many of the grid's columns
    fidelity: Fidelity = "HiFi4"
    dest: Literal["float32", "bfloat16"] = "float32"  # the format of the destination registers
    approximate: bool = False  # use the vector unit's quick forms of its functions
    outputs: Sequence[str] = ()  # the tensors that `launch` returns, if not the last alone

    def __post_init__(self) -> None:
        if self.fidelity not in PASSES or self.dest not in ("float32", "bfloat16"):
            raise ValueError(f"fidelity is one of {', '.join(PASSES)}, and dest float32 or bfloat16")

    def launch(self, arguments: Sequence[float | Sequence[float]] = (), **tensors: Tensor) -> Any:
        """Run the program on the named tensors, and return its output, or a tuple of several.

        In the kernels, `argument(i)` reads `arguments[i]`, or this core's item if that is a list.
        """
        self._require_named_tensors(tensors)
        noted = NOTED.get()
        if noted is not None:
            specs = {name: tensor.spec for name, tensor in tensors.items()}
            noted.append(NotedLaunch(replace(self), arguments, specs))

        _Descriptors(self, arguments, tensors).launch().run()

        outputs = [tensors[name] for name in self.outputs] or list(tensors.values())[-1:]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _require_named_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        sharded = [buffer.tensor for buffer in self.buffers.values() if buffer.tensor]
        for name in (*self.outputs, *sharded):
            if name not in tensors:
                raise ValueError(f"the program names the tensor {name}, and launch() was not given it")


class _Descriptors:
    """Turns a program, its arguments and its tensors into ttnn's descriptors."""

    def __init__(
        self, program: Program, arguments: preamble.Arguments, tensors: Mapping[str, Tensor], only: Sequence[int] = ()
    ) -> None:
        import ttnn

        self._program = program
        self._arguments = arguments
        self._tensors = tensors
        self._texts = {role: getattr(program, role) for role in HEADERS if getattr(program, role)}

        first_tensor, *_others = tensors.values()
        device = first_tensor.device()
        self._core_set = first_cores(device, program.cores, program.columns)
        grid_width, _grid_height = grid_of(device)
        width = min(grid_width, program.columns or program.cores)
        cores = [ttnn.CoreCoord(index % width, index // width) for index in range(program.cores)]
        noc_cores = [device.worker_core_from_logical_core(core) for core in cores]
        running = only or range(program.cores)
        if len(running) < program.cores:
            self._core_set = ttnn.CoreRangeSet([ttnn.CoreRange(cores[index], cores[index]) for index in running])

        self._buffers = {
            name: self._buffer_descriptor(index, buffer) for index, (name, buffer) in enumerate(program.buffers.items())
        }
        self._common_words = preamble.common_words(tensors.values(), arguments)
        own_words = preamble.words_by_core(arguments, program.cores)
        self._own_words = [(cores[index], own_words[index]) for index in running if own_words[index]]
        self._accessors = preamble.accessors(tensors)
        self._preamble = preamble.declarations(program.buffers, program.constants, noc_cores, width)
        self._preamble += preamble.argument_function(arguments, len(tensors))

    def launch(self) -> Launch:
        """Return the arguments of `ttnn.generic_op`."""
        import ttnn

        kernels = [self._kernel_descriptor(role) for role in self._texts]
        semaphores = [
            ttnn.SemaphoreDescriptor(id=index, core_ranges=self._core_set, initial_value=0)
            for index in range(self._program.semaphores)
        ]
        descriptor = ttnn.ProgramDescriptor(kernels, semaphores, list(self._buffers.values()))
        tensors = list(self._tensors.values())
        if len(tensors) == 1:  # ttnn insists on an input beside the output
            tensors.append(tensors[0])
        return Launch(tensors, descriptor)

    def _buffer_descriptor(self, index: int, buffer: Buffer) -> Any:
        import ttnn

        formats = [ttnn.CBFormatDescriptor(index, getattr(ttnn, buffer.dtype), buffer.page_bytes)]
        if not buffer.tensor:
            return ttnn.CBDescriptor(TILE_BYTES[buffer.dtype] * buffer.tiles, self._core_set, formats)
        descriptor = ttnn.cb_descriptor_from_sharded_tensor(index, self._tensors[buffer.tensor])
        descriptor.format_descriptors = formats
        return descriptor

    def _kernel_descriptor(self, role: str) -> Any:
        import ttnn

        common_words = self._common_words
        if role == "compute":
            names_for_role = ttnn_release.compute_preamble()
            config = self._compute_config()
            compile_time_arguments = []
            if len(self._arguments) == 0:
                common_words = []  # only the addresses are left, and a compute kernel has no use for them
        else:
            names_for_role = self._accessors.text
            config = ttnn.ReaderConfigDescriptor() if role == "reader" else ttnn.WriterConfigDescriptor()
            compile_time_arguments = self._accessors.compile_time_arguments

        # The compiler counts the kernel's lines from 1, and calls it by its role until it names a file.
        body = f"{cpp.line_directive(1, role)}\n{self._texts[role]}"
        api_header = f'#include "api/{HEADERS[role]}.h"\n'
        return ttnn.KernelDescriptor(
            kernel_source=api_header + self._preamble + names_for_role + body,
            source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
            core_ranges=self._core_set,
            config=config,
            compile_time_args=compile_time_arguments,
            common_runtime_args=common_words,
            runtime_args=self._own_words,
        )

    def _compute_config(self) -> Any:
        import ttnn

        program = self._program
        has_float32_dest = program.dest == "float32"
        config = ttnn.ComputeConfigDescriptor(
            math_fidelity=getattr(ttnn.MathFidelity, program.fidelity),
            fp32_dest_acc_en=has_float32_dest,
            dst_full_sync_en=program.whole_dest,
            math_approx_mode=program.approximate,
        )
        unpack_modes = [ttnn.UnpackToDestMode.Default] * MAX_BUFFERS
        for index, buffer in enumerate(program.buffers.values()):
            if has_float32_dest and buffer.dtype == "float32" and buffer.unpack == "dest":
                unpack_modes[index] = ttnn.UnpackToDestMode.UnpackToDestFp32
        config.unpack_to_dest_mode = unpack_modes
        return config
