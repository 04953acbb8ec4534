"""Tells whether two launches are alike."""

from typing import Any

from tt_sceneseg.program.instrument.kernels import cores_in, program_of
from tt_sceneseg.program.launches import Launch


def of_program(launch: Launch) -> str:
    """Return what is the same for launches of the same kernels and buffers, whatever their run-time arguments."""
    program = program_of(launch)
    kernels = [
        (
            kernel.kernel_source,
            type(kernel.config).__name__,
            str(kernel.core_ranges),
            list(kernel.compile_time_args),
            kernel.named_compile_time_args,
            kernel.defines,
        )
        for kernel in program.kernels
    ]
    buffers = [(buffer.total_size, str(buffer.core_ranges)) for buffer in program.cbs]
    return repr((kernels, buffers))


def of_call(launch: Launch) -> str:
    """Return what is the same for launches that differ only in where their tensors lie."""
    names = {tensor.buffer_address(): f"tensor {index}" for index, tensor in enumerate(launch.tensors)}
    arguments = [
        [names.get(word, word) for word in words]
        for kernel in program_of(launch).kernels
        for words in (kernel.common_runtime_args, *_arguments_of_each_core(kernel))
    ]
    return repr((of_program(launch), arguments, list(names.values())))


def _arguments_of_each_core(kernel: Any) -> list[Any]:
    arguments = []
    for core in cores_in(kernel.core_ranges):
        try:
            arguments.append(kernel.runtime_args[core.x][core.y])
        except IndexError:  # this core has none
            arguments.append([])
    return arguments
