"""Leaves the soil's pattern in a device's memory, so that what an earlier call left there cannot pass for a result."""

from typing import Any

import numpy as np
import torch
import ttnn

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.backends.soil import soiled
from tt_sceneseg.backends.torch_soil import soiled_tensor
from tt_sceneseg.hardware.formats import TILE_BYTES, Tensor
from tt_sceneseg.program.l1_filling import fill_low_l1
from tt_sceneseg.program.memory import first_cores

PAGE_BYTES = TILE_BYTES["float32"]
SMALL_BLOCKS = [PAGE_BYTES] * 12 + [TILE_BYTES["uint8"]] * 4  # the bytes that each has in a bank
SPARE_PAGES = 256  # of the large block, beyond the size of the output
SOILED_L1_BYTES = 256 * 1024
NAN_BITS = 0xFFFFFFFF  # in every float format


def soil(backend: Backend, device: Any, output_bytes: int) -> None:
    """Soil the memory that the next call's tensors are likely to get, and the L1 of its circular buffers."""
    # ttnn allocates by first fit. So the small blocks find the gaps between live buffers, and the large one the space
    # after them. All are freed when this function returns.
    banks = ttnn.get_memory_view(device, ttnn.BufferType.DRAM).num_banks
    sizes = [(banks, page_bytes) for page_bytes in SMALL_BLOCKS]  # a buffer takes room in every bank, used or not
    sizes.append((output_bytes // PAGE_BYTES + SPARE_PAGES, PAGE_BYTES))
    blocks = [backend.upload(soiled(size, np.uint8).view(np.float32), layout="row_major") for size in sizes]
    l1_bytes = min(SOILED_L1_BYTES, _l1_below_tensors(device))
    fill_low_l1(blocks[0], first_cores(device, backend.cores), l1_bytes, NAN_BITS)


def _l1_below_tensors(device: Any) -> int:
    """Return the bytes of each core's L1 that lie below every tensor. Tensors are allocated from the top."""
    buffers = ttnn._ttnn.reports.get_buffers([device])
    addresses = [buffer.address for buffer in buffers if buffer.buffer_type.name == "L1"]
    if not addresses:
        return SOILED_L1_BYTES
    return min(addresses) - ttnn.get_allocator_base_address(device, ttnn.BufferType.L1)


def soil_tensor(backend: Backend, x: Tensor) -> None:
    """Fill a tensor with the soil's pattern. A block format cannot be given bits, and gets what ttnn makes of NaN."""
    shape = tuple(x.shape)
    dtype = backend.dtype_of(x)
    if dtype == "bfloat16":  # `overwrite` would round from float32, which gives the usual NaN
        values = soiled_tensor(shape, torch.bfloat16)
        form = {"spec": x.spec} if x.is_sharded() else {"dtype": x.dtype, "layout": x.layout}
        ttnn.copy_host_to_device_tensor(ttnn.from_torch(values, **form), x)
    else:
        backend.overwrite(x, soiled(shape, dtype if "int" in dtype else np.float32))
