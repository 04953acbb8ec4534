"""Transposes a matrix on one core, with ttnn's kernels for that."""

import torch
import ttnn
from launching import accessor, buffer, kernel, on, open_device, whole_numbers, writer

KERNELS = "data_movement/transpose/device/kernels"
CORES, ROWS, COLUMNS = [0], 2, 3
TILES = ROWS * COLUMNS

with open_device() as device:
    matrix = whole_numbers(ROWS, COLUMNS)
    x, y = on(device, matrix), on(device, torch.zeros_like(matrix.T))
    reader = kernel(
        f"{KERNELS}/dataflow/reader_unary_transpose_wh_interleaved_start_id.cpp",
        ttnn.ReaderConfigDescriptor(),
        {0: [x.buffer_address(), TILES, 0, 0, 0, ROWS, COLUMNS, TILES]},
        accessor(x),
    )
    compute = kernel(f"{KERNELS}/compute/transpose_wh.cpp", ttnn.ComputeConfigDescriptor(), {0: [TILES]})
    kernels = [reader, compute, writer(y, 16, CORES, TILES)]
    ttnn.generic_op([x, y], ttnn.ProgramDescriptor(kernels, [], [buffer(index, 2, CORES) for index in (0, 16)]))
    assert torch.equal(ttnn.to_torch(y), matrix.T)
