"""Fills the L1 in which the next program's circular buffers will lie."""

from pathlib import Path
from typing import Any

from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.launches import Launch

SEED_BYTES = 64  # as in l1_filling.cpp


def fill_low_l1(any_tensor: Tensor, cores: Any, size: int, word: int) -> None:
    """Fill the lowest `size` bytes that programs may use, on ttnn's set of cores of this tensor's device.

    No tensor may lie there. That holds for the bytes which the buffers of a program that can be launched would take.
    """
    import ttnn

    if size < SEED_BYTES:
        return
    kernel = ttnn.KernelDescriptor(
        kernel_source=source(Path(__file__).with_name("l1_filling.cpp")),
        source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
        core_ranges=cores,
        common_runtime_args=[ttnn.get_allocator_base_address(any_tensor.device(), ttnn.BufferType.L1), size, word],
        config=ttnn.WriterConfigDescriptor(),
    )
    Launch([any_tensor, any_tensor], ttnn.ProgramDescriptor([kernel], [], [])).run()  # a launch needs two tensors
