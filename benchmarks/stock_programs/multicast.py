"""Sends a matrix from one core to two others, with the readers of ttnn's matmul. Each core writes its copy out."""

import torch
import ttnn
from launching import accessor, buffer, in_the_top_row, kernel, on, open_device, whole_numbers, writer

KERNELS = "matmul/device/kernels/dataflow"
CORES, RECEIVERS = range(3), (1, 2)
BLOCK, BLOCKS = 2, 4
TILES = BLOCK * BLOCKS
READY, ARRIVED = 0, 1  # the semaphores
NAMES = [("cb_in0", 0), ("cb_sparsity", 1)]

with open_device() as device:
    matrix = whole_numbers(1, TILES)
    copies = matrix.repeat(len(CORES), 1)
    x, y = on(device, matrix), on(device, torch.zeros_like(copies))
    first, second, last = (device.worker_core_from_logical_core(ttnn.CoreCoord(core, 0)) for core in CORES)

    strides = [1, TILES, BLOCK, TILES]
    block = [BLOCK, 1, BLOCK, 0, 0]  # its width, its height, its tiles, and no padding
    no_shards = [0, 0, 0]
    loops = [BLOCKS, 1, 1]
    multicast = [READY, ARRIVED, len(RECEIVERS), len(RECEIVERS)]
    one_dense_batch = [TILES, 1, 1, 0, 0, 0, 1, 0, 0]
    sender = kernel(
        f"{KERNELS}/reader_bmm_tile_layout_in0_sender_padding.cpp",
        ttnn.ReaderConfigDescriptor(),
        {0: [x.buffer_address(), 0, second.x, second.y, last.x, last.y, 1, 0]},
        [*strides, *block, *no_shards, *loops, *multicast, *one_dense_batch, *accessor(x), *accessor(x), 1],
        named_compile_time_args=NAMES,
    )
    receiver = kernel(
        f"{KERNELS}/reader_bmm_tile_layout_in0_receiver.cpp",
        ttnn.ReaderConfigDescriptor(),
        {core: [first.x, first.y] for core in RECEIVERS},
        [BLOCK, *loops, READY, ARRIVED, 1, 0],
        named_compile_time_args=NAMES,
    )
    semaphores = [
        ttnn.SemaphoreDescriptor(id=index, core_ranges=in_the_top_row(CORES), initial_value=0)
        for index in (READY, ARRIVED)
    ]
    kernels = [sender, receiver, writer(y, 0, CORES, TILES)]
    buffers = [buffer(0, 2 * BLOCK, CORES), buffer(1, 1, CORES)]
    ttnn.generic_op([x, y], ttnn.ProgramDescriptor(kernels, semaphores, buffers))
    assert torch.equal(ttnn.to_torch(y), copies)
