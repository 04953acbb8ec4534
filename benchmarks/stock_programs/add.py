"""Adds two matrices on two cores, with ttnn's kernels for binary ops."""

import torch
import ttnn
from launching import accessor, buffer, kernel, on, open_device, whole_numbers, writer

KERNELS = "eltwise/binary/device/kernels"
CORES, TILES_EACH = range(2), 6

with open_device() as device:
    left, right = whole_numbers(2, TILES_EACH), whole_numbers(2, TILES_EACH)
    a, b, y = on(device, left), on(device, right), on(device, torch.zeros_like(left))
    reader = kernel(
        f"{KERNELS}/dataflow/reader_binary_interleaved_start_id.cpp",
        ttnn.ReaderConfigDescriptor(),
        {core: [a.buffer_address(), b.buffer_address(), TILES_EACH, core * TILES_EACH, 0, 0, 0] for core in CORES},
        [0, *accessor(a), *accessor(b)],
    )
    compute = kernel(
        f"{KERNELS}/compute/eltwise_binary_kernel.cpp",
        ttnn.ComputeConfigDescriptor(),
        {core: [TILES_EACH, 1] for core in CORES},
        defines=[("ELTWISE_OP", "add_tiles"), ("ELTWISE_OP_TYPE", "EltwiseBinaryType::ELWADD")],
    )
    kernels = [reader, compute, writer(y, 2, CORES, TILES_EACH)]
    ttnn.generic_op([a, b, y], ttnn.ProgramDescriptor(kernels, [], [buffer(index, 2, CORES) for index in range(3)]))
    assert torch.equal(ttnn.to_torch(y), left + right)
