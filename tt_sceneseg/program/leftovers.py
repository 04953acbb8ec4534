"""Chooses what a launch finds in its cores' compute units, where it would find what the last program left.

No firmware resets formats, address modifiers, macro-ops or vector constants between two programs.
"""

from enum import Enum
from functools import reduce
from pathlib import Path
from typing import Any

from tt_sceneseg.hardware.formats import TILE_BYTES, Dtype
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.launches import Launch

BUFFERS: list[Dtype] = ["float32", "bfloat16", "bfloat8_b"]  # as in leftovers.cpp


class Leftovers(Enum):
    """A state that a program may leave. The two differ in every part, so no kernel can need both."""

    BLANK = 0  # as after a reset, but valid, so that a simulator does not refuse to run a kernel that relies on it
    HOSTILE = 1


def compute_cores(launch: Launch) -> Any | None:
    """Return ttnn's set of the cores on which the launch has a compute kernel, or None if there are none."""
    import ttnn

    descriptor = launch.descriptor
    programs = [descriptor] if hasattr(descriptor, "kernels") else [program for _devices, program in descriptor]
    kernels = [kernel for program in programs for kernel in program.kernels]
    core_sets = [kernel.core_ranges for kernel in kernels if isinstance(kernel.config, ttnn.ComputeConfigDescriptor)]
    return reduce(ttnn.CoreRangeSet.merge, core_sets) if core_sets else None


def leave(leftovers: Leftovers, launch: Launch) -> None:
    """Run a program that leaves this state on the cores of the launch's compute kernels."""
    import ttnn

    cores = compute_cores(launch)
    if cores is None:
        return
    kernel = ttnn.KernelDescriptor(
        kernel_source=source(Path(__file__).with_name("leftovers.cpp")),
        source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
        core_ranges=cores,
        common_runtime_args=[leftovers.value],  # and not a constant, so that one build serves both
        config=ttnn.ComputeConfigDescriptor(fp32_dest_acc_en=True),
    )
    buffers = []
    for index, dtype in enumerate(BUFFERS):
        buffer_format = ttnn.CBFormatDescriptor(index, getattr(ttnn, dtype), TILE_BYTES[dtype])
        buffers.append(ttnn.CBDescriptor(TILE_BYTES[dtype], cores, [buffer_format]))
    unused = launch.tensors[0]
    Launch([unused, unused], ttnn.ProgramDescriptor([kernel], [], buffers)).run()  # a launch needs two tensors
