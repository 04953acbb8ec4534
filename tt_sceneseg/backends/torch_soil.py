"""Leaves the soil's pattern in torch's memory, so that what an earlier call left there cannot pass for a result."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from tt_sceneseg.backends.soil import soiled

SOILED_BLOCKS = 4  # so that a call's temporaries get soiled memory too, and not only its output
ALLOCATING_OPS = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")


def soil_free_memory(size: int) -> None:
    """Soil some blocks of `size` bytes and free them. The allocator is likely to hand those out next."""
    blocks = [torch.empty(size, dtype=torch.uint8) for _ in range(SOILED_BLOCKS)]
    for block in blocks:
        block.numpy()[:] = soiled((size,), np.uint8)


def soiled_tensor(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Make a tensor whose bytes are the pattern. A boolean cannot hold that, and is true."""
    if dtype == torch.bool:
        return torch.ones(shape, dtype=dtype)
    return torch.from_numpy(soiled(shape, f"i{dtype.itemsize}")).view(dtype)


def soil_tensor(x: Tensor) -> None:
    if x.numel() and not x.is_complex():
        x.copy_(soiled_tensor(tuple(x.shape), x.dtype))


class SoilingNewTensors(TorchDispatchMode):
    """While it is active, `torch.empty` and its like give soiled tensors, whichever memory the allocator picks."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op imports torch's compiler

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if op.overloadpacket.__name__ in ALLOCATING_OPS:
            soil_tensor(result)
        return result
