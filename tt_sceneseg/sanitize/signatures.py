"""Tells whether two launches are alike."""

from tt_sceneseg.program.instrument.kernels import program_of, runtime_arguments_of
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
        for words in runtime_arguments_of(kernel)
    ]
    return repr((of_program(launch), arguments, list(names.values())))
