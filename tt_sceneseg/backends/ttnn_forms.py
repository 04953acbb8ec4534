"""Turns our names, arrays and settings into the objects that ttnn's functions take."""

from typing import Any

import numpy as np
import torch
import ttnn

from tt_sceneseg.backends.rounding import kept_weights
from tt_sceneseg.hardware.formats import Dtype, Fidelity, Tensor

LAYOUTS = {"tile": ttnn.TILE_LAYOUT, "row_major": ttnn.ROW_MAJOR_LAYOUT}
MEMORIES = {"dram": ttnn.DRAM_MEMORY_CONFIG, "l1": ttnn.L1_MEMORY_CONFIG}
ALL_FACES = 4  # the vector mode that a sigmoid takes as its first parameter


def unary_op(activation: str | None, fast: bool = False) -> Any:
    """Return ttnn's form of an activation, or None for none. `fast` picks the quick form of those that have one."""
    if not activation:
        return None
    parameters_by_activation = {"sigmoid": [float(ALL_FACES), float(fast)], "gelu": [float(fast)]}
    op_type = getattr(ttnn.UnaryOpType, activation.upper())
    return ttnn.UnaryWithParam(op_type, *parameters_by_activation.get(activation, []))


def compute_config(fidelity: Fidelity = "HiFi4", fast: bool = False) -> Any:
    """Return the settings of a stock op's arithmetic. It accumulates in float32, unless it is `fast`."""
    return ttnn.WormholeComputeKernelConfig(
        math_fidelity=getattr(ttnn.MathFidelity, fidelity),
        math_approx_mode=fast,
        fp32_dest_acc_en=not fast,
        packer_l1_acc=not fast,  # without it, partial sums are read back as TF32 between blocks of K
    )


def core_rectangle(width: int, rows: range) -> Any:
    """Return ttnn's set of the first `width` cores in each of these rows of the grid."""
    top_left = ttnn.CoreCoord(0, rows[0])
    bottom_right = ttnn.CoreCoord(width - 1, rows[-1])
    return ttnn.CoreRangeSet([ttnn.CoreRange(top_left, bottom_right)])


def host_tensor(array: np.ndarray, dtype: Any, layout: Any, padding: float = 0) -> Tensor:
    """Copy an array into a ttnn tensor on the host. `dtype` and `layout` are ttnn's own."""
    if array.dtype == np.uint32:  # the same bits, in a type that torch hands on to ttnn
        array = array.view(np.int32)
    values = torch.from_numpy(np.array(array, order="C"))
    return ttnn.from_torch(values, dtype, layout=layout, pad_value=padding)


def kept_array(weights: np.ndarray, dtype: Dtype, fidelity: Fidelity) -> np.ndarray:
    """Round an array of weights to what the matrix unit multiplies whole. Their outputs lie along the last axis."""
    return kept_weights(torch.tensor(weights, dtype=torch.float32), dtype, fidelity).numpy()
