"""A layer's weights and settings, in a form that every backend can take."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tt_sceneseg.hardware.formats import Dtype, Fidelity, Function, Layout, Tensor


@dataclass(frozen=True)
class Precision:
    """The number formats and the fidelity of one layer. Its products are always summed in float32."""

    weights: Dtype = "float32"
    activations: Dtype = "float32"  # of its output
    fidelity: Fidelity = "HiFi4"
    function: Function = "exact"  # only our own kernels have the other forms


EXACT = Precision()
QUICKEST = Precision("bfloat16", "bfloat16", "LoFi")


@dataclass(frozen=True)
class Tiling:
    """How a convolution lies on the grid. Its output stays sharded in L1, unless it is sliced."""

    by: Literal["height", "width", "block"]
    block_rows: int = 0  # the output rows that a core works on at a time; 0 for all of its own
    slices: int = 1  # bands of the image, which come from DRAM and go back there
    double_buffered: bool = True
    frees_input: bool = False  # the input is freed once the convolution has made its copy with the halo


@dataclass(eq=False)
class Constant:
    """An array that is uploaded when it is first used, and stays until `resident` is cleared."""

    array: np.ndarray
    dtype: Dtype = "float32"
    layout: Layout = "tile"
    fidelity: Fidelity | None = None  # for weights: they are rounded to what the matrix unit then keeps of them
    resident: dict[Any, Tensor] = field(default_factory=dict, repr=False)


@dataclass(eq=False)
class Conv:
    """A convolution's weights and settings. `resident` holds the weights as each backend has prepared them."""

    weight: np.ndarray  # (out, in / groups, height, width)
    bias: np.ndarray | None = None
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, bottom, left, right
    dilation: int = 1
    groups: int = 1
    activation: str | None = None
    precision: Precision = EXACT
    fast: bool = False  # use a 16-bit accumulator, and the quick form of the activation
    tiling: Tiling | None = None  # without one, ttnn slices it to fit L1, and the output is interleaved
    output_layout: Layout = "tile"
    resident: dict[Any, Any] = field(default_factory=dict, repr=False)

    def output_hw(self, hw: tuple[int, int]) -> tuple[int, int]:
        """Return the height and the width of the output, for an input of height and width `hw`."""
        top, bottom, left, right = self.padding
        padded_hw = (top + hw[0] + bottom, left + hw[1] + right)
        sizes = []
        for padded, taps, stride in zip(padded_hw, self.weight.shape[2:], self.stride, strict=True):
            window = self.dilation * (taps - 1) + 1
            sizes.append((padded - window) // stride + 1)
        height, width = sizes
        return height, width
