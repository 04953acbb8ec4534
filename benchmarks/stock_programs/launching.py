"""Launches kernels that ship in ttnn's package. Like the scripts beside it, it knows only ttnn and torch."""

from contextlib import contextmanager
from pathlib import Path

import torch
import ttnn

OPERATIONS = Path(ttnn.__file__).parent / "ttnn" / "cpp" / "ttnn" / "operations"
TILE = 32
TILE_BYTES = 2048
WRITER = "eltwise/unary/device/kernels/dataflow/writer_unary_interleaved_start_id.cpp"


@contextmanager
def open_device():
    torch.manual_seed(0)
    device = ttnn.open_device(device_id=0)
    try:
        yield device
    finally:
        ttnn.close_device(device)


def whole_numbers(rows, columns):
    """Give a matrix of so many tiles, whose sums and products bfloat16 holds exactly."""
    return torch.randint(-1, 2, (rows * TILE, columns * TILE)).bfloat16()


def on(device, matrix):
    return ttnn.from_torch(matrix, layout=ttnn.TILE_LAYOUT, device=device)


def accessor(tensor):
    return ttnn.TensorAccessorArgs(tensor).get_compile_time_args()


def in_the_top_row(columns):
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(min(columns), 0), ttnn.CoreCoord(max(columns), 0))])


def kernel(path, config, arguments_by_column, compile_time=(), **more):
    return ttnn.KernelDescriptor(
        kernel_source=str(OPERATIONS / path),
        core_ranges=in_the_top_row(arguments_by_column),
        compile_time_args=list(compile_time),
        runtime_args=[(ttnn.CoreCoord(column, 0), words) for column, words in arguments_by_column.items()],
        config=config,
        **more,
    )


def writer(y, buffer_index, cores, tiles_each):
    arguments = {core: [y.buffer_address(), tiles_each, core * tiles_each] for core in cores}
    return kernel(WRITER, ttnn.WriterConfigDescriptor(), arguments, [buffer_index, *accessor(y)])


def buffer(index, tiles, cores):
    formats = [ttnn.CBFormatDescriptor(index, ttnn.bfloat16, TILE_BYTES)]
    return ttnn.CBDescriptor(tiles * TILE_BYTES, in_the_top_row(cores), formats)
