"""Chooses what a launch finds in its cores' compute units, where it would find what the last program left.

No firmware resets formats, address modifiers, macro-ops or vector constants between two programs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from pathlib import Path
from typing import Any

from tt_sceneseg.hardware.formats import TILE_BYTES, Dtype
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.launches import Launch, intercepting
from tt_sceneseg.program.ttnn_errors import compiler_error, is_device_timeout, one_line

BUFFERS: list[Dtype] = ["float32", "bfloat16", "bfloat8_b"]  # as in leftovers.cpp


class Leftovers(Enum):
    """A state that a program may leave. The two differ in every part, so no kernel can need both."""

    BLANK = 0  # as after a reset, but valid, so that a simulator does not refuse to run a kernel that relies on it
    HOSTILE = 1


@dataclass
class Leaving:
    """How it went."""

    launches: int = 0  # that met the state
    gap: str | None = None  # why one did not


@contextmanager
def left_before_each_launch(leftovers: Leftovers) -> Iterator[Leaving]:
    """Inside this block, each launch of a compute kernel meets this state. No other program meets a hostile one."""
    leaving = Leaving()

    def leave_and_run(launch: Launch) -> None:
        cores = _compute_cores(launch)
        if cores is not None and not leaving.gap:
            leaving.gap = _try_to_leave(leftovers, launch, cores)
        if cores is None or leaving.gap:
            launch.run()
            return
        leaving.launches += 1
        try:
            launch.run()
        finally:
            if leftovers is Leftovers.HOSTILE:
                _leave(Leftovers.BLANK, launch, cores)

    with intercepting(leave_and_run):
        yield leaving


def _programs(launch: Launch) -> list[Any]:
    if hasattr(launch.descriptor, "kernels"):
        return [launch.descriptor]
    return [program for _devices, program in launch.descriptor]  # a MeshProgramDescriptor


def _has_only_float32_pages(launch: Launch) -> bool:
    buffers = [buffer for program in _programs(launch) for buffer in program.cbs]
    return all(form.page_size == TILE_BYTES["float32"] for buffer in buffers for form in buffer.format_descriptors)


def _compute_cores(launch: Launch) -> Any | None:
    """Return ttnn's set of the cores on which the launch has a compute kernel, or None if there are none."""
    import ttnn

    kernels = [kernel for program in _programs(launch) for kernel in program.kernels]
    core_sets = [kernel.core_ranges for kernel in kernels if isinstance(kernel.config, ttnn.ComputeConfigDescriptor)]
    return reduce(ttnn.CoreRangeSet.merge, core_sets) if core_sets else None


def _try_to_leave(leftovers: Leftovers, launch: Launch, cores: Any) -> str | None:
    """Return why our program could not run, as with a release of ttnn that it does not compile with."""
    try:
        _leave(leftovers, launch, cores)
    except RuntimeError as error:
        if is_device_timeout(error):
            raise
        return f"the program that runs before it failed: {compiler_error(error) or one_line(error)}"
    return None


def _leave(leftovers: Leftovers, launch: Launch, cores: Any) -> None:
    """Run the program that leaves this state on these cores of the launch's device."""
    import ttnn

    kernel = ttnn.KernelDescriptor(
        kernel_source=source(Path(__file__).with_name("leftovers.cpp")),
        source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
        core_ranges=cores,
        common_runtime_args=[leftovers.value, int(_has_only_float32_pages(launch))],  # so one build serves all
        config=ttnn.ComputeConfigDescriptor(fp32_dest_acc_en=True),
    )
    buffers = []
    for index, dtype in enumerate(BUFFERS):
        buffer_format = ttnn.CBFormatDescriptor(index, getattr(ttnn, dtype), TILE_BYTES[dtype])
        buffers.append(ttnn.CBDescriptor(TILE_BYTES[dtype], cores, [buffer_format]))
    unused = launch.tensors[0]
    Launch([unused, unused], ttnn.ProgramDescriptor([kernel], [], buffers)).run()  # a launch needs two tensors
